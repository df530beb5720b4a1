package job_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/internal/node/job"
)

// crowdedNamespace is at resource version 7, has 1,000 objects of each kind, and records each list that has a selector.
type crowdedNamespace struct {
	client.Client
	lists []string
}

func (c *crowdedNamespace) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	asked := new(client.ListOptions).ApplyOptions(options).AsListOptions()
	if asked.LabelSelector != "" {
		c.lists = append(c.lists, fmt.Sprintf("%T at %q", list, asked.ResourceVersion))
		return nil
	}
	list.SetResourceVersion("7")
	list.SetRemainingItemCount(new(1000 - asked.Limit))
	return nil
}

func TestTheFinishedJobsOfOtherNodesAreNotScanned(t *testing.T) {
	namespace := &crowdedNamespace{}
	_, err := (&job.Runner{Client: namespace, Namespace: "ops"}).UnfinishedUpgrade(t.Context(), "worker")
	if want := []string{`*v1.JobList at "7"`, `*v1.PodList at "7"`}; err != nil || !slices.Equal(namespace.lists, want) {
		t.Errorf("got %q (%v), want %q", namespace.lists, err, want)
	}
}
