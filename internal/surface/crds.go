package surface

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const fieldPrefix = "field "

// CRDs reads every CRD in a directory.
func CRDs(dir string) ([]apiextensionsv1.CustomResourceDefinition, error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("there is no CRD in %s", dir)
	}
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(paths))
	for i, path := range paths {
		content, err := os.ReadFile(path)
		if err == nil {
			err = yaml.UnmarshalStrict(content, &crds[i])
		}
		if err != nil {
			return nil, fmt.Errorf("read the CRD in %s: %w", path, err)
		}
	}
	return crds, nil
}

// Field is one node of a schema.
type Field struct {
	// Path is as in ".spec.hooks[].name", with "{}" for a map's values. The root's is empty.
	Path     string
	Required bool
	Schema   apiextensionsv1.JSONSchemaProps
}

// Fields returns the root, and every field below it, parents first.
func Fields(root *apiextensionsv1.JSONSchemaProps) []Field { return Field{Schema: *root}.andBelow() }

func (f Field) andBelow() []Field {
	fields := []Field{f}
	for _, name := range slices.Sorted(maps.Keys(f.Schema.Properties)) {
		fields = append(fields, Field{f.Path + "." + name, slices.Contains(f.Schema.Required, name), f.Schema.Properties[name]}.andBelow()...)
	}
	if items := f.Schema.Items; items != nil && items.Schema != nil {
		fields = append(fields, Field{Path: f.Path + "[]", Schema: *items.Schema}.andBelow()...)
	}
	if values := f.Schema.AdditionalProperties; values != nil && values.Schema != nil {
		fields = append(fields, Field{Path: f.Path + "{}", Schema: *values.Schema}.andBelow()...)
	}
	return fields
}

// AddCRD adds the resource, and all that its served versions offer.
func (s Surface) AddCRD(crd apiextensionsv1.CustomResourceDefinition) {
	names := crd.Spec.Names
	s["resource "+crd.Name] = Item{
		Type:  string(crd.Spec.Scope) + " " + names.Kind,
		Names: slices.Concat([]string{names.Singular}, names.ShortNames, names.Categories),
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		kind := names.Kind + "/" + version.Name
		if version.Subresources != nil && version.Subresources.Status != nil {
			s["subresource "+kind+" status"] = Item{}
		}
		for _, column := range version.AdditionalPrinterColumns {
			s["column "+kind+" "+column.Name] = Item{Type: column.Type}
		}
		for _, selectable := range version.SelectableFields {
			s["selector "+kind+" "+selectable.JSONPath] = Item{}
		}
		for _, field := range Fields(version.Schema.OpenAPIV3Schema) {
			s[fieldPrefix+kind+field.Path] = field.item()
		}
	}
}

// item keeps all that bears on validation, so that a constraint which nobody thought of is still compared.
func (f Field) item() Item {
	schema := f.Schema.DeepCopy()
	item := Item{Type: cmp.Or(schema.Type, "any"), Required: f.Required, Schema: schema}
	if schema.Default != nil {
		item.Default = string(schema.Default.Raw)
	}
	schema.Type, schema.Default, schema.Required, schema.Properties, schema.Items = "", nil, nil, nil, nil
	schema.Description, schema.Title, schema.Example, schema.ExternalDocs = "", "", nil, nil
	if values := schema.AdditionalProperties; values != nil && values.Schema != nil {
		schema.AdditionalProperties = nil
	}
	for i, rule := range schema.XValidations {
		schema.XValidations[i] = apiextensionsv1.ValidationRule{Rule: rule.Rule, OptionalOldSelf: rule.OptionalOldSelf}
	}
	if encode(schema) == "{}" {
		item.Schema = nil
	}
	return item
}
