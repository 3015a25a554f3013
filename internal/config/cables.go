package config

import (
	"errors"
	"fmt"
	"strconv"

	promconfig "github.com/prometheus/common/config"
)

// pathFrom reads a path, which may be relative to dir.
func pathFrom(dir string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", errors.New("the path is empty")
		}
		return promconfig.JoinDir(dir, text), nil
	}
}

func parseBitErrorRate(text string) (float64, error) {
	if rate, err := strconv.ParseFloat(text, 64); err == nil && rate > 0 && rate <= 1 {
		return rate, nil
	}
	return 0, fmt.Errorf("%q is not a share of bits over 0 and up to 1, such as 1e-7", text)
}
