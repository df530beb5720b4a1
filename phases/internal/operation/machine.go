package operation

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/kube/cached"
	"github.com/nodeops-dev/nodeops/internal/node/placement"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// maxNoteLength leaves room in the final message for both notes about the machine.
const maxNoteLength = 480

// NoteUnprotected records what could still remove the target's machine, for the operation's final message.
func (op *Operation) NoteUnprotected(format string, args ...any) {
	if op.Machine == nil {
		op.Machine = &v1alpha1.MachineRecord{}
	}
	op.Machine.Unprotected = text.Line(fmt.Sprintf(format, args...), maxNoteLength)
}

// NoteWrongPoolSize records what the provider says about the pool's size, if anything, for the operation's final message.
func (op *Operation) NoteWrongPoolSize(message string) {
	if message != "" {
		op.Machine.WrongPoolSize = text.Line(message, maxNoteLength)
	}
}

// FinalReport adds the notes about the machine to the report with which the operation ends in the phase.
// A success then always has a reason. A failure keeps its own.
func (op *Operation) FinalReport(phase v1alpha1.Phase, report fsm.Report) fsm.Report {
	if op.Machine == nil || phase == v1alpha1.PhaseCancelled {
		return report
	}
	wrongSize, unprotected := op.Machine.WrongPoolSize, op.Machine.Unprotected
	switch {
	case phase != v1alpha1.PhaseSucceeded:
		report.Message = strings.Join(lo.Compact([]string{report.Message, wrongSize, unprotected}), "; ")
		return report
	case wrongSize != "":
		report.Reason = string(v1alpha1.ReasonWrongPoolSize)
	case unprotected != "":
		report.Reason = cmp.Or(report.Reason, string(v1alpha1.ReasonMachineUnprotected))
	}
	report.Message = strings.Join(lo.Compact([]string{wrongSize, report.Message, unprotected}), "; ")
	return report
}

// HasPinnedVolume reports whether the data of a PersistentVolume would be lost with the node. It reads only the cache.
func (c Cluster) HasPinnedVolume(ctx context.Context, node *corev1.Node) (bool, error) {
	var volumes corev1.PersistentVolumeList
	if err := c.Cache.List(ctx, &volumes, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("list PersistentVolumes: %w", err)
	}
	listNodes := sync.OnceValues(func() ([]*corev1.Node, error) { return cached.Nodes(ctx, c.Cache) })
	for i := range volumes.Items {
		if pinned, err := placement.IsPinned(&volumes.Items[i], node, listNodes); pinned || err != nil {
			return pinned, err
		}
	}
	return false, nil
}
