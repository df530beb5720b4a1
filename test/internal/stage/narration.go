package stage

import (
	"context"
	"fmt"
	"strings"
)

// style is an ANSI graphic rendition.
type style string

const (
	plain   style = ""
	heading style = "1;36"
	speech  style = "36"
	command style = "1"
	faint   style = "2"
)

const width = 100

// Act starts a numbered part of the demo.
func (s *Stage) Act(title string) {
	s.acts++
	title = fmt.Sprintf("== %d. %s ", s.acts, title)
	s.print(heading, "\n\n"+title+strings.Repeat("=", max(width-len(title), 2)))
}

// Say tells the audience what to look for, and gives it time to read.
func (s *Stage) Say(format string, args ...any) {
	s.print(speech, "\n"+wrap("# ", fmt.Sprintf(format, args...)))
	s.rest()
}

// Aside mentions what happens off stage.
func (s *Stage) Aside(format string, args ...any) {
	s.print(faint, wrap("", fmt.Sprintf(format, args...)))
}

// Print shows text as it is.
func (s *Stage) Print(text string) { s.print(plain, text) }

func (s *Stage) print(how style, text string) {
	s.Do(func(context.Context) error {
		text = strings.TrimRight(text, "\n")
		if s.colour && how != plain {
			text = "\x1b[" + string(how) + "m" + text + "\x1b[0m"
		}
		_, err := fmt.Println(text)
		return err
	})
}

func (s *Stage) rest() {
	if s.err == nil {
		s.pause(s.beat)
	}
}

func wrap(prefix, text string) string {
	lines := []string{prefix}
	for word := range strings.FieldsSeq(text) {
		switch last := &lines[len(lines)-1]; {
		case *last == prefix:
			*last += word
		case len(*last)+1+len(word) > width:
			lines = append(lines, prefix+word)
		default:
			*last += " " + word
		}
	}
	return strings.Join(lines, "\n")
}
