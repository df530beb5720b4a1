package screen

import (
	"fmt"
	"regexp"
	"strings"
)

// Tone is how a line looks on a terminal with colours. No meaning rests on it alone.
type Tone string

// The tones, as parameters of the escape sequence that sets them.
const (
	Plain   Tone = ""
	Strong  Tone = "1"
	Faint   Tone = "2"
	Bad     Tone = "31"
	Good    Tone = "32"
	Warning Tone = "33"
)

const (
	gutter = 2
	// narrowest is the least that a column or a paragraph is squeezed to.
	narrowest = 12
)

// keyword is a phase or a reason, which is never cut short: it is what people look up.
var keyword = regexp.MustCompile(`^[A-Z][a-z][A-Za-z]{2,22}( \(stuck\))?$`)

// Page is text laid out for a screen.
type Page struct {
	// Width is zero where lines may be of any length.
	Width int
	// Height is how many lines can be drawn, or zero where there is no drawing.
	Height int
	lines  []line
}

type line struct {
	tone Tone
	text string
}

// Linef adds one line, however long. A command must stay on one to be pasted.
func (p *Page) Linef(tone Tone, format string, args ...any) {
	p.lines = append(p.lines, line{tone, clean(fmt.Sprintf(format, args...))})
}

// Gap adds an empty line, unless the page is empty or ends with one.
func (p *Page) Gap() {
	if n := len(p.lines); n > 0 && p.lines[n-1].text != "" {
		p.lines = append(p.lines, line{})
	}
}

// Textf adds an indented paragraph.
func (p *Page) Textf(tone Tone, indent int, format string, args ...any) {
	p.paragraph(tone, indent, indent, clean(fmt.Sprintf(format, args...)))
}

// Itemf adds a paragraph whose further lines hang under its first.
func (p *Page) Itemf(tone Tone, indent int, format string, args ...any) {
	p.paragraph(tone, indent, indent+gutter, clean(fmt.Sprintf(format, args...)))
}

func (p *Page) paragraph(tone Tone, indent, further int, paragraph string) {
	lines := []string{paragraph}
	if p.Width > 0 {
		lines = wrap(paragraph, max(p.Width-further, narrowest))
	}
	for _, text := range lines {
		p.lines = append(p.lines, line{tone, strings.Repeat(" ", indent) + text})
		indent = further
	}
}

// Row is one line of a table.
type Row struct {
	Tone  Tone
	Cells []string
}

// NewRow returns a row.
func NewRow(tone Tone, cells ...string) Row { return Row{Tone: tone, Cells: cells} }

// Table adds aligned rows. Where they are too wide, the widest columns give way.
func (p *Page) Table(indent int, rows ...Row) {
	var widths, least []int
	for _, row := range rows {
		for i, cell := range row.Cells {
			if i == len(widths) {
				widths, least = append(widths, 0), append(least, narrowest)
			}
			widths[i] = max(widths[i], cells(clean(cell)))
			if keyword.MatchString(cell) {
				least[i] = max(least[i], len(cell))
			}
		}
	}
	if p.Width > 0 {
		squeeze(widths, least, p.Width-indent)
	}
	for _, row := range rows {
		text := strings.Repeat(" ", indent)
		for i, cell := range row.Cells {
			if widths[i] > 0 {
				cell = elide(clean(cell), widths[i])
				text += cell + strings.Repeat(" ", widths[i]-cells(cell)+gutter)
			}
		}
		p.lines = append(p.lines, line{row.Tone, strings.TrimRight(text, " ")})
	}
}

func squeeze(widths, least []int, room int) {
	excess := -gutter - room
	for _, width := range widths {
		if width > 0 {
			excess += width + gutter
		}
	}
	for ; excess > 0; excess-- {
		widest := -1
		for i, width := range widths {
			if width > least[i] && (widest < 0 || width > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			return
		}
		widths[widest]--
	}
}

// Fits reports whether the page can be seen without scrolling.
func (p *Page) Fits() bool { return p.Height == 0 || len(p.lines) <= p.Height }

// String returns the text without its tones.
func (p *Page) String() string {
	var all strings.Builder
	for _, l := range p.lines {
		all.WriteString(l.text + "\n")
	}
	return all.String()
}
