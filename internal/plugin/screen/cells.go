package screen

import (
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/nodeops-dev/nodeops/internal/text"
)

const ellipsis = ".."

func clean(s string) string { return text.Line(s, math.MaxInt) }

func runeCells(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// cells is how many columns of a terminal s takes.
func cells(s string) (n int) {
	for _, r := range s {
		n += runeCells(r)
	}
	return n
}

// head returns the longest start of s that fits.
func head(s string, limit int) string {
	for i, r := range s {
		if limit -= runeCells(r); limit < 0 {
			return s[:i]
		}
	}
	return s
}

func tail(s string, limit int) string {
	runes := []rune(s)
	for i, r := range slices.Backward(runes) {
		if limit -= runeCells(r); limit < 0 {
			return string(runes[i+1:])
		}
	}
	return s
}

// cut shortens prose at its end.
func cut(s string, limit int) string {
	if cells(s) <= limit {
		return s
	}
	return head(head(s, limit-len(ellipsis))+ellipsis, limit)
}

// elide shortens a name in its middle, since the nodes of a fleet may differ at either end.
func elide(s string, limit int) string {
	if cells(s) <= limit || strings.Contains(s, " ") {
		return cut(s, limit)
	}
	room := limit - len(ellipsis)
	return head(s, room/2) + ellipsis + tail(s, room-room/2)
}

// wrap breaks lines at spaces, and inside a word only if it is longer than a line.
func wrap(s string, limit int) (lines []string) {
	for cells(s) > limit {
		line := head(s, limit)
		if space := strings.LastIndexByte(head(s, limit+1), ' '); space > 0 {
			line = s[:space]
		}
		lines, s = append(lines, line), strings.TrimLeft(s[len(line):], " ")
	}
	if s != "" {
		lines = append(lines, s)
	}
	return lines
}
