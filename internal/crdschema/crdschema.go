// Package crdschema reads the generated CRDs, for the generators and tests that must agree with them.
package crdschema

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"
)

// Schemas has the schema of each kind.
type Schemas map[string]*spec.Schema

// Load reads every CRD in a directory.
func Load(dir string) (Schemas, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	schemas := Schemas{}
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema *spec.Schema }
				}
			}
		}
		if err := yaml.Unmarshal(content, &crd); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
		for _, version := range crd.Spec.Versions {
			schemas[crd.Spec.Names.Kind] = version.Schema.OpenAPIV3Schema
		}
	}
	return schemas, nil
}

// Field returns the schema of a field such as NodeOperation.spec.hooks[].name.
func (s Schemas) Field(path string) (*spec.Schema, error) {
	steps := strings.Split(strings.ReplaceAll(path, "[]", ".[]"), ".")
	schema := s[steps[0]]
	for _, step := range steps[1:] {
		if schema == nil {
			break
		}
		switch property, found := schema.Properties[step]; {
		case found:
			schema = &property
		case step == "[]" && schema.Items != nil:
			schema = schema.Items.Schema
		default:
			schema = nil
		}
	}
	if schema == nil {
		return nil, fmt.Errorf("the CRDs have no field %s", path)
	}
	return schema, nil
}

// Bound returns a field's most items, keys or characters, or its maximum.
func (s Schemas) Bound(path string) (int64, error) {
	schema, err := s.Field(path)
	if err != nil {
		return 0, err
	}
	for _, bound := range []*int64{schema.MaxItems, schema.MaxProperties, schema.MaxLength} {
		if bound != nil {
			return *bound, nil
		}
	}
	if schema.Maximum == nil {
		return 0, fmt.Errorf("%s has no bound", path)
	}
	return int64(*schema.Maximum), nil
}
