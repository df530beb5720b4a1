package plugin

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
	"github.com/nodeops-dev/nodeops/internal/plugin/screen"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) register(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) {
	c.allowed = allowed
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	complete(cmd, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	i := slices.IndexFunc(c.allowed, func(word string) bool { return strings.EqualFold(word, value) })
	if i < 0 {
		return fmt.Errorf("it takes %s", strings.Join(c.allowed, ", "))
	}
	c.value = c.allowed[i]
	return nil
}

func complete(cmd *cobra.Command, flag string, completions cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, completions))
}

// dryRun is kubectl's --dry-run.
type dryRun struct{ choice }

func (d *dryRun) register(cmd *cobra.Command) {
	d.choice.register(cmd, "dry-run", "", "Change nothing, and have it checked by", "client", "server", "none")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "client"
}

func (d *dryRun) client() bool { return d.value == "client" }
func (d *dryRun) server() bool { return d.value == "server" }
func (d *dryRun) any() bool    { return d.client() || d.server() }

// suffix ends a line that tells what was done.
func (d *dryRun) suffix() string {
	return map[string]string{"client": " (dry run)", "server": " (server dry run)"}[d.value]
}

// output is kubectl's -o.
type output struct{ choice }

func (o *output) register(cmd *cobra.Command, more ...string) {
	o.choice.register(cmd, "output", "o", "Output format", append([]string{"json", "yaml", "wide"}, more...)...)
}

func (o *output) wide() bool { return o.value == "wide" }

// forPrograms reports whether standard output must hold nothing but the result.
func (o *output) forPrograms() bool { return o.value != "" && !o.wide() }

// page returns a page for people. A wide one cuts nothing short.
func (o *output) page(s *screen.Screen) *screen.Page {
	if o.wide() {
		return &screen.Page{}
	}
	return s.Page()
}

// few returns how many items of a list to show, where zero is all.
func (o *output) few(n int) int {
	if o.wide() {
		return 0
	}
	return n
}

// unescaped are the control characters that encoding/json lets through.
var unescaped = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (o *output) encode(w io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	encoded = unescaped.ReplaceAllFunc(append(encoded, '\n'), func(character []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, []rune(string(character))[0])
	})
	if o.value == "yaml" {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
	}
	_, err = w.Write(encoded)
	return err
}

// printSubject prints an object as kubectl get would.
func (o *output) printSubject(w io.Writer, subject cluster.Subject) error {
	return o.printObject(w, subject.Kind(), subject.Object())
}

func (o *output) printObject(w io.Writer, kind schema.GroupVersionKind, object client.Object) error {
	if o.value == "name" {
		_, err := fmt.Fprintf(w, "%s/%s\n", strings.ToLower(kind.GroupKind().String()), object.GetName())
		return err
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetManagedFields(nil)
	return o.encode(w, object)
}

// commentary returns where to tell people what goes on.
func (a *app) commentary(o *output) *screen.Screen {
	if o.forPrograms() {
		return a.errOut
	}
	return a.out
}
