package phrase

import "testing"

func TestScaleKeepsItsDigits(t *testing.T) {
	for _, c := range []struct {
		v      float64
		digits int
		want   string
	}{
		{1.234, 3, "1.23a"}, {9.996, 3, "10.0a"}, {99.96, 3, "100a"}, {999.4, 3, "999a"}, {999.6, 3, "1.00b"},
		{142.517, 4, "142.5a"}, {999.96, 4, "1.000b"}, {2.5e6, 4, "2500b"},
	} {
		if number, unit := Scale(c.v, c.digits, "a", "b"); number+unit != c.want {
			t.Errorf("%g to %d digits is %s%s, want %s", c.v, c.digits, number, unit, c.want)
		}
	}
}
