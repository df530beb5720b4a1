// Package freshness tells which of two copies of one object is the later, and makes lists that are current.
package freshness

import "k8s.io/apimachinery/pkg/util/resourceversion"

// Newer reports whether resource version a is later than b. Versions that cannot
// be ordered, such as an empty b, count as newer whenever they differ.
func Newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return a != b
	}
	return order > 0
}
