// Package screen writes to a terminal or a pipe. All text loses its control
// characters on the way, so nothing from a cluster can send an escape code.
package screen

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	eraseLine  = "\x1b[K"
	eraseBelow = "\x1b[J"
)

// Screen is one output stream.
type Screen struct {
	out io.Writer
	// terminal is nil unless out is one that can move its cursor.
	terminal *os.File
	colours  bool
	// frame is what Draw last wrote, and for which size.
	frame         string
	columns, rows int
}

// New returns the screen for a stream.
func New(out io.Writer) *Screen {
	s := &Screen{out: out}
	if file, is := out.(*os.File); is && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.terminal, s.colours = file, os.Getenv("NO_COLOR") == ""
	}
	return s
}

// Live reports whether Draw can be used.
func (s *Screen) Live() bool { return s.terminal != nil }

func (s *Screen) size() (columns, rows int) {
	columns, rows, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || columns == 0 || rows == 0 {
		return 80, 24
	}
	return columns, rows
}

// Page returns an empty page as wide as the screen is now.
func (s *Screen) Page() *Page {
	if !s.Live() {
		return &Page{}
	}
	// Terminals disagree on where the cursor is after a write to the last column.
	columns, rows := s.size()
	return &Page{Width: columns - 1, Height: rows - 2}
}

// Linef prints one line.
func (s *Screen) Linef(tone Tone, format string, args ...any) {
	page := &Page{}
	page.Linef(tone, format, args...)
	s.Print(page)
}

// Prompt prints a question, and stays on its line.
func (s *Screen) Prompt(question string) { s.write(clean(question)) }

// Print writes a page for good, in place of any that was drawn.
func (s *Screen) Print(page *Page) {
	var all strings.Builder
	if s.frame != "" {
		all.WriteString("\r" + eraseBelow)
		s.frame = ""
	}
	for _, l := range page.lines {
		all.WriteString(s.paint(l) + "\n")
	}
	s.write(all.String())
}

// Draw shows a page in place of the one that was drawn before.
//
// Between draws the cursor rests on an empty line above the page. From below,
// the way back up would depend on whether the terminal rewraps lines when it is
// resized. No mode is set, so there is none to restore if the process is killed.
func (s *Screen) Draw(page *Page) {
	columns, rows := s.size()
	lines := page.lines
	if room := max(rows-2, 1); len(lines) > room {
		lines = append(lines[:room-1:room-1], line{Faint, fmt.Sprintf("(%d more lines)", len(lines)-room+1)})
	}
	var frame strings.Builder
	frame.WriteString("\r" + eraseLine)
	for _, l := range lines {
		l.text = cut(l.text, columns-1)
		frame.WriteString("\n" + s.paint(l) + eraseLine)
	}
	fmt.Fprintf(&frame, "%s\r\x1b[%dA", eraseBelow, len(lines))
	if columns != s.columns || rows != s.rows {
		s.write("\r" + eraseBelow)
	} else if frame.String() == s.frame {
		return
	}
	s.frame, s.columns, s.rows = frame.String(), columns, rows
	s.write(s.frame)
}

func (s *Screen) paint(l line) string {
	if !s.colours || l.tone == Plain {
		return l.text
	}
	return "\x1b[" + string(l.tone) + "m" + l.text + "\x1b[0m"
}

// write has nowhere to report a failure to write.
func (s *Screen) write(text string) { _, _ = io.WriteString(s.out, text) }
