package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

const crowdSize = 50

func crowdBenchmark(flags *flag.FlagSet) func(context.Context) error {
	rounds := flags.Int("rounds", 15, "Drains in each company. The median counts.")
	return func(ctx context.Context) error {
		tarpit := rig.StartTarpit()
		defer tarpit.Close()
		waitForPods := v1alpha1.OperationTemplate{Type: v1alpha1.Drain, Drain: &v1alpha1.DrainSpec{Rules: []v1alpha1.DrainRule{{Action: v1alpha1.ActionWait}}}}
		callTarpit := v1alpha1.OperationTemplate{Type: v1alpha1.Drain, Hooks: []v1alpha1.Hook{
			{Name: "hangs", At: v1alpha1.BeforeDrain, HTTP: &v1alpha1.HTTPHook{Port: int32(tarpit.Port())}},
		}}
		return onStage(ctx, func(s *stage) error {
			if err := s.fill(ctx, crowdSize+3**rounds, podsOnEachNode, 0); err != nil {
				return err
			}
			rows, next := []string{"A DRAIN OF 10 PODS\tMEDIAN\t90TH PERCENTILE"}, crowdSize
			var alone time.Duration
			for _, company := range []struct {
				name     string
				template *v1alpha1.OperationTemplate
				phase    v1alpha1.Phase
			}{
				{name: "alone"},
				{"beside 50 that pods block", &waitForPods, v1alpha1.PhaseWaitingPods},
				{"beside 50 whose hooks hang", &callTarpit, v1alpha1.PhasePreDrainHooks},
			} {
				if err := s.gather(ctx, company.template, company.phase); err != nil {
					return err
				}
				var times []time.Duration
				for range *rounds {
					time.Sleep(100 * time.Millisecond)
					start := time.Now()
					if err := s.drainByOperation(ctx, fleetNode(next)); err != nil {
						return err
					}
					times, next = append(times, time.Since(start)), next+1
				}
				if company.template == nil {
					alone = median(times)
				}
				rows = append(rows, fmt.Sprintf("%s\t%s (%.2fx)\t%s", company.name, median(times).Round(time.Millisecond),
					median(times).Seconds()/alone.Seconds(), quantile(times, 0.9).Round(time.Millisecond)))
			}
			printTable(rows...)
			return nil
		})
	}
}

// gather replaces every operation by a crowd, and waits until all of that is in the phase.
func (s *stage) gather(ctx context.Context, template *v1alpha1.OperationTemplate, phase v1alpha1.Phase) error {
	if template == nil {
		return nil
	}
	if err := s.Client.DeleteAllOf(ctx, &v1alpha1.NodeOperation{}); err != nil {
		return err
	}
	for i := range crowdSize {
		op := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{GenerateName: "crowd-"}}
		op.Spec.OperationTemplate, op.Spec.Node = *template, v1alpha1.ObjectName(fleetNode(i))
		if err := s.Create(ctx, op); err != nil {
			return err
		}
	}
	defer time.Sleep(2 * time.Second) // Their first reasons are saved.
	return sandbox.Await(ctx, func() error {
		var all v1alpha1.NodeOperationList
		err := s.Client.List(ctx, &all)
		for _, op := range all.Items {
			if op.Status.Phase != phase {
				return fmt.Errorf("%s is %s: %s", op.Name, op.Status.Phase, op.Status.Message)
			}
		}
		return err
	})
}
