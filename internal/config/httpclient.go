package config

import (
	"reflect"
	"regexp"
	"strings"

	promconfig "github.com/prometheus/common/config"
	"go.yaml.in/yaml/v3"
)

// quotedValue is how the YAML and URL parsers repeat their input, which here may be a secret.
var quotedValue = regexp.MustCompile("(?s) `.*`|parse \".*\": ")

func (c *Config) readHTTPClient(v value, dir string) error {
	if v.absent() {
		return nil
	}
	if err := checkKeys(v, reflect.TypeFor[promconfig.HTTPClientConfig]()); err != nil {
		return err
	}
	if err := v.node.Decode(&c.HTTPClient); err != nil {
		return v.errorf("%s", strings.Join(strings.Fields(quotedValue.ReplaceAllString(err.Error(), "")), " "))
	}
	c.HTTPClient.SetDirectory(dir)
	follows := c.HTTPClient.FollowRedirects
	c.HTTPClient.FollowRedirects = false
	return v.entries(func(key string, v value) error {
		c.TLS = c.TLS || key == "tls_config"
		if key == "follow_redirects" && follows {
			return v.errorf("a peer's redirects are never followed, because they could lead outside allow")
		}
		return nil
	})
}

// checkKeys refuses the keys that t has no field for. The YAML library can do that only for a whole
// file, and suggests nothing.
func checkKeys(v value, t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == reflect.TypeFor[promconfig.Headers]():
		return v.entries(func(_ string, v value) error { return checkKeys(v, reflect.TypeFor[promconfig.Header]()) })
	case t.Kind() == reflect.Slice && !v.absent() && v.node.Kind == yaml.ScalarNode:
		return v.errorf("expected a list: put the value in [ ]")
	case t.Kind() != reflect.Struct || t == reflect.TypeFor[promconfig.URL]():
		return nil
	}
	known := fields{}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			known[key] = func(v value) error { return checkKeys(v, field.Type) }
		}
	}
	return v.fields(known)
}
