// Package shell writes the commands that the plugin suggests, so that they can be pasted.
package shell

import (
	"regexp"
	"slices"
	"strings"
)

// DefaultControllerNamespace is where the controller runs unless it was told otherwise.
const DefaultControllerNamespace = "nodeops-system"

var plain = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Session is how the user reached the cluster. A pasted command that lost
// --context would act on another one.
type Session struct {
	// Flags are those of kubectl that chose the cluster. They hold no credentials.
	Flags               []string
	ControllerNamespace string
}

// Kubectl returns a kubectl command.
func (s Session) Kubectl(words ...string) string {
	words = slices.Concat([]string{"kubectl"}, words, s.Flags)
	for i, word := range words {
		words[i] = Quote(word)
	}
	return strings.Join(words, " ")
}

// Quote keeps a word one word.
func Quote(word string) string {
	if plain.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Nodeops returns a command of the plugin.
func (s Session) Nodeops(words ...string) string {
	words = append([]string{"nodeops"}, words...)
	if s.ControllerNamespace != DefaultControllerNamespace {
		words = append(words, "--controller-namespace="+s.ControllerNamespace)
	}
	return s.Kubectl(words...)
}

// InController returns a kubectl command in the controller's namespace.
func (s Session) InController(words ...string) string {
	return s.Kubectl(append([]string{"-n", s.ControllerNamespace}, words...)...)
}
