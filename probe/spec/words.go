package spec

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns " (did you mean NAME?)" for the name nearest to a misspelt word, or "" when none is near.
func Suggest[T ~string](word string, names []T) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, bestDistance := "", len(word)/3+1
	if len(word) > 3 {
		bestDistance = max(bestDistance, 3) // two swapped letters are two edits
	}
	for _, name := range names {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(string(name))); d < bestDistance {
			best, bestDistance = string(name), d
		}
	}
	if best == "" {
		return ""
	}
	return " (did you mean " + best + "?)"
}

// join lists choices as "a, b or c".
func join[T ~string](words []T) string {
	var b strings.Builder
	for i, word := range words {
		switch {
		case i == 0:
		case i == len(words)-1:
			b.WriteString(" or ")
		default:
			b.WriteString(", ")
		}
		b.WriteString(string(word))
	}
	return b.String()
}
