package controllers

import (
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"
)

func TestNewManagerNamesTheOptionsThatAreMissing(t *testing.T) {
	const want = "the options lack MaxActiveOperations, Provider, HTTP, Prometheus, Metrics"
	_, err := NewManager(t.Context(), nil, ctrl.Options{}, Options{Namespace: "ns"})
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}
