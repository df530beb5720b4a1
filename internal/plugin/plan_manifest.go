package plugin

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
	"github.com/nodeops-dev/nodeops/internal/plugin/screen"
)

// planManifest plans each object by itself, and is blocked if any of them is.
func (a *app) planManifest(cmd *cobra.Command, format *output, content []byte) error {
	all, err := decodeManifest(content)
	if err != nil {
		return fmt.Errorf("the manifest: %w", err)
	}
	if err := checkManifestUse(cmd, format, all); err != nil {
		return err
	}
	if err := a.connect(); err != nil {
		return err
	}
	var verdict error
	for i, subject := range all {
		if i > 0 {
			a.out.Linef(screen.Plain, "")
		}
		if len(all) > 1 {
			a.out.Linef(screen.Faint, "%s", subject)
		}
		// The controller waits for the node of a Join.
		o := &order{expect: subject.Template().Type == v1alpha1.Join}
		if err := a.plan(cmd.Context(), o, format, subject); errors.Is(err, exitBlocked) {
			verdict = err
		} else if err != nil {
			return err
		}
	}
	return verdict
}

// checkManifestUse refuses a command line that says what the manifest would overrule in silence.
func checkManifestUse(cmd *cobra.Command, format *output, all []cluster.Subject) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "filename" && flag.Name != "output" {
			err = fmt.Errorf("--%s cannot be used with a manifest; put it in the spec", flag.Name)
		}
	})
	for _, subject := range all {
		if kind := string(subject.Template().Type); !cmd.HasSubCommands() && !strings.EqualFold(kind, cmd.Name()) {
			return fmt.Errorf("%s has the type %s; leave out %q", subject, kind, cmd.CalledAs())
		}
	}
	if len(all) > 1 && format.forPrograms() {
		return fmt.Errorf("the manifest has %d objects, and this --output takes one", len(all))
	}
	return err
}

// decodeManifest passes over objects of other kinds.
func decodeManifest(content []byte) (all []cluster.Subject, err error) {
	kinds := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(kinds); err != nil {
		return nil, err
	}
	decoder := json.NewSerializerWithOptions(json.DefaultMetaFactory, kinds, kinds, json.SerializerOptions{Yaml: true, Strict: true})
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content))); ; {
		document, err := documents.Read()
		switch {
		case errors.Is(err, io.EOF) && len(all) == 0:
			return nil, errors.New("it has no NodeOperation or NodeOperationRequest")
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, err
		}
		if plain, _ := yaml.YAMLToJSON(document); string(plain) == "null" {
			continue // it has only comments
		}
		object, kind, err := decoder.Decode(document, nil, nil)
		if runtime.IsNotRegisteredError(err) && kind != nil {
			if kind.Group != v1alpha1.GroupVersion.Group {
				continue
			}
			err = fmt.Errorf("%s has no kind %s", kind.GroupVersion(), kind.Kind)
		}
		if err != nil {
			return nil, err
		}
		if subject, found, err := plannable(object); err != nil {
			return nil, err
		} else if found {
			all = append(all, subject)
		}
	}
}

// plannable returns an operation or a request as it would be created: with a name, and with no status.
func plannable(object runtime.Object) (subject cluster.Subject, found bool, err error) {
	switch object := object.(type) {
	case *v1alpha1.NodeOperation:
		spec := &object.Spec
		subject.Operation = &v1alpha1.NodeOperation{ObjectMeta: object.ObjectMeta, Spec: *spec}
		err = cmp.Or(exactlyOne("node, member and pool", spec.Node != "", spec.Member != nil, spec.Pool != ""),
			checkSpec(&v1alpha1.NodeOperationRequestSpec{Template: spec.OperationTemplate}))
	case *v1alpha1.NodeOperationRequest:
		spec := &object.Spec
		subject.Request = &v1alpha1.NodeOperationRequest{ObjectMeta: object.ObjectMeta, Spec: *spec}
		err = cmp.Or(exactlyOne("nodes, nodeSelector, count and database", len(spec.Nodes) > 0, spec.NodeSelector != nil, spec.Count != 0, spec.Database != nil),
			checkSpec(spec))
	default:
		return subject, false, nil
	}
	subject.Object().SetName(cmp.Or(subject.Name(), newName(subject.Template().Type, "")))
	if err != nil {
		return subject, true, fmt.Errorf("%s: %w", subject, err)
	}
	return subject, true, nil
}

func exactlyOne(fields string, set ...bool) error {
	if first := slices.Index(set, true); first < 0 || slices.Contains(set[first+1:], true) {
		return fmt.Errorf("it needs exactly one of %s", fields)
	}
	return nil
}

// checkSpec has those of the schema's rules that a plan relies on, since no server has seen the object.
func checkSpec(spec *v1alpha1.NodeOperationRequestSpec) error {
	switch kind := spec.Template.Type; {
	case !slices.ContainsFunc(verbs, func(v verb) bool { return v.kind == kind }):
		return fmt.Errorf("%q is not a type of operation", kind)
	case kind == v1alpha1.Upgrade && spec.Template.Upgrade == nil:
		return errors.New("an Upgrade needs the field upgrade")
	case spec.Count < 0:
		return errors.New("count must be at least 1")
	case spec.Database != nil && resizes(kind) && spec.Database.Replicas == nil:
		return fmt.Errorf("a %s of a database needs database.replicas", kind)
	}
	return checkLimits(spec)
}
