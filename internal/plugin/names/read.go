// Package names reads lists of node names as people save them, and finds the
// name that a misspelt one was meant to be.
package names

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeops-dev/nodeops/internal/text"
)

// maxBytes holds the widest table of the largest request.
const maxBytes = 16 << 20

var (
	lineBreak = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)
	bullet    = regexp.MustCompile(`^([-*•]|[0-9]+[.)])[\s\p{Zs}]+`)
	// colour is what grep --color=always leaves.
	colour = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)
	// preamble is what YAML, Excel and Markdown put around a list.
	preamble = regexp.MustCompile("^(---|sep=.|```\\w*)$")
	// heading is the first cell of a table. A node that has such a name is written node/NAME.
	heading   = regexp.MustCompile(`(?i)^(names?|nodes?|hosts?|(node|host)_?name):?$`)
	columns   = regexp.MustCompile(`[,;\t]|  |^[^a-z]*$`)
	emptyCell = regexp.MustCompile(`^("")?[,;]`)
	manifest  = regexp.MustCompile(`(?m)(^|[{,])\s*"?apiVersion"?\s*:`)
)

// ManifestError means that a file holds Kubernetes objects. It has the content, since a pipe can be read only once.
type ManifestError struct{ Content []byte }

func (*ManifestError) Error() string {
	return "it is a manifest, not a list of node names; give it alone to plan -f, or to kubectl apply -f"
}

// Read returns the names in a file, in order and without repeats. A table, as
// kubectl get nodes prints it or under a heading, gives its first column.
func Read(r io.Reader) ([]string, error) {
	decoded := transform.NewReader(r, xunicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(content) > maxBytes:
		return nil, fmt.Errorf("it is larger than %d MiB, which no list of names is", maxBytes>>20)
	case slices.Contains(content, 0):
		return nil, errors.New("it is not text, or is UTF-16 with no byte order mark; save it as UTF-8")
	}
	var list list
	for i, line := range lineBreak.Split(string(content), -1) {
		line, _, _ = strings.Cut(colour.ReplaceAllString(line, ""), "#")
		if err := list.add(strings.TrimSpace(strings.Map(dropInvisible, line))); err != nil {
			if manifest.Match(content) {
				return nil, &ManifestError{Content: content}
			}
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return Unique(list.names), nil
}

// list is a file, as far as it has been read.
type list struct {
	names []string
	// table is set under a heading of several words.
	table bool
}

func (l *list) add(line string) (err error) {
	words := split(bullet.ReplaceAllString(line, ""))
	switch {
	case len(words) == 0 || preamble.MatchString(line):
		return nil
	case heading.MatchString(words[0]) && (len(l.names) == 0 || l.table):
		l.table = len(words) > 1
		// Names after a label, as in "Nodes: a b", or under a title would otherwise be lost in silence.
		if l.table && (strings.HasSuffix(words[0], ":") || !columns.MatchString(line)) {
			return fmt.Errorf("%q is neither names nor the heading of a table; put # before other text", text.Line(line, 80))
		}
		return nil
	case len(l.names) == 0 && !l.table && slices.ContainsFunc(words, heading.MatchString) && columns.MatchString(line):
		return errors.New("the names must be in the table's first column")
	case l.table && emptyCell.MatchString(line):
		return errors.New("its first column is empty")
	case l.table || (len(words) > 1 && isNodeStatus(words[1])):
		words = words[:1]
	}
	l.names, err = appendNames(l.names, words)
	return err
}

// Parse returns the names in a command's arguments.
func Parse(arguments ...string) ([]string, error) {
	return appendNames(nil, split(strings.Map(dropInvisible, strings.Join(arguments, " "))))
}

// Unique keeps the first of each name.
func Unique(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		repeat := seen[name]
		seen[name] = true
		return repeat
	})
}

// dropInvisible removes byte order marks, zero-width spaces, and the Ctrl-Z that ends a DOS file.
func dropInvisible(r rune) rune {
	if unicode.Is(unicode.Cf, r) || r == '\x1a' {
		return -1
	}
	return r
}

func split(line string) (words []string) {
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }) {
		if word = strings.Trim(word, "\"'`“”‘’[]"); word != "" {
			words = append(words, word)
		}
	}
	return words
}

func isNodeStatus(word string) bool {
	return word == "Ready" || word == "NotReady" || word == "Unknown"
}

func appendNames(names, words []string) ([]string, error) {
	for _, word := range words {
		name, err := nodeName(word)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func nodeName(word string) (string, error) {
	name := word
	if kind, rest, qualified := strings.Cut(word, "/"); qualified {
		if !slices.Contains([]string{"node", "nodes", "no"}, strings.ToLower(kind)) {
			return "", fmt.Errorf("%q is not a node; write NAME or node/NAME, or use --member for a database's pod", text.Line(word, 80))
		}
		name = rest
	} else if strings.Trim(word, "0123456789") == "" {
		return "", fmt.Errorf("%s is a number, as from a table with no heading; if it is a node, write node/%[1]s", text.Line(word, 80))
	}
	// A kubelet lowers its host name. A plain word with capitals is more likely part of a title.
	if strings.ContainsAny(name, "0123456789-.") && !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name = strings.ToLower(name)
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%+q is not a node name, which has only a-z, 0-9, - and .; in a file, put # before other text", text.Line(word, 80))
	}
	return name, nil
}
