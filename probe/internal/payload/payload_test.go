package payload

import (
	"bytes"
	"testing"
)

func TestAnyPieceMatchesTheWhole(t *testing.T) {
	whole := make([]byte, 64)
	Pattern(7).Fill(whole, 0)
	for from := range whole {
		for to := from; to <= len(whole); to++ {
			piece := make([]byte, to-from)
			Pattern(7).Fill(piece, uint64(from))
			if !bytes.Equal(piece, whole[from:to]) {
				t.Fatalf("bytes %d to %d are %x, want %x", from, to, piece, whole[from:to])
			}
		}
	}
}

func TestMismatchFindsEveryChange(t *testing.T) {
	buf := make([]byte, 1100)
	Pattern(7).Fill(buf, 3)
	if at := Pattern(7).Mismatch(buf, 3); at != -1 {
		t.Fatalf("an intact payload differs at %d", at)
	}
	if Pattern(8).Mismatch(buf, 3) < 0 || Pattern(7).Mismatch(buf, 11) < 0 {
		t.Error("another session's or a shifted payload passed")
	}
	for i := range buf {
		buf[i] ^= 1
		if at := Pattern(7).Mismatch(buf, 3); at != i {
			t.Fatalf("a flipped bit in byte %d was found at %d", i, at)
		}
		buf[i] ^= 1
	}
}
