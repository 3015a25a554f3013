package standin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Perftest runs both ends of one of perftest's command lines, which meet over loopback, and returns what the client prints.
func Perftest(ctx context.Context, client, server *Host, line string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	listener.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	words := strings.Fields(line)
	end := func(h *Host, target ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, words[0], slices.Concat(words[1:], []string{"-F", "--use_old_post_send", "-p", strconv.Itoa(port)}, target)...)
		cmd.Env = append(os.Environ(), h.PreloadEnv()...)
		return cmd
	}
	var serverOutput bytes.Buffer
	serving := end(server)
	serving.Stdout, serving.Stderr = &serverOutput, &serverOutput
	if err := serving.Start(); err != nil {
		return "", err
	}
	for listening := false; !listening && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		sockets, _ := os.ReadFile("/proc/net/tcp")
		listening = bytes.Contains(sockets, fmt.Appendf(nil, ":%04X 00000000:0000 0A", port))
	}
	output, err := end(client, "127.0.0.1").CombinedOutput()
	if err != nil {
		cancel()
	}
	if err = errors.Join(err, serving.Wait()); err != nil {
		return "", fmt.Errorf("%s: %w\nclient:\n%s\nserver:\n%s", line, err, output, &serverOutput)
	}
	return string(output), nil
}

// Awk returns the one number that a program prints for some output.
func Awk(ctx context.Context, program, output string) (float64, error) {
	cmd := exec.CommandContext(ctx, "awk", program)
	cmd.Stdin = strings.NewReader(output)
	printed, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(string(printed)), 64)
}
