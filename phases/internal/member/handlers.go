// Package member has the handlers for the members of a database: for operations on a member,
// for the members that run on a node which is being drained, and for moving a primary.
//
// Most are a Step. A row of member_tables.go lists its steps, and Handlers.Steps runs them.
package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/fsm"
	"github.com/nodeops-dev/nodeops/internal/database/members"
	"github.com/nodeops-dev/nodeops/internal/kube/index"
	"github.com/nodeops-dev/nodeops/phases/internal/operation"
)

// Handlers has the steps that need more than a loaded database, and runs the others.
type Handlers struct {
	operation.Cluster
	operation.Pods
	Admitter  operation.Admitter
	Databases []database.Driver
	// Clock is given to the switchover's table. Nil means the real clock.
	Clock clock.PassiveClock

	// aboutToPromote has the UIDs of the operations for which this process has finished Fencing, and has not yet run Promoting.
	aboutToPromote sync.Map
}

// Subject is what steps work on: an operation, one reading of a database, and a member of that database.
type Subject struct {
	op      *operation.Operation
	cluster *members.Cluster
	member  *members.Member
}

// Step is a handler for a Subject. It passes on the *database.Problem of a driver or of package members as its error.
type Step = fsm.Handler[*Subject]

// Steps returns a handler that loads the target's database once, and runs the steps in sequence.
func (h *Handlers) Steps(steps ...Step) operation.Handler {
	return func(ctx context.Context, op *operation.Operation) (fsm.Outcome, error) {
		return forDatabase(op, databaseKey(op), func() (outcome fsm.Outcome, err error) {
			err = h.withTarget(ctx, op, func(ctx context.Context, s *Subject) error {
				outcome, err = fsm.Sequence(steps...)(ctx, s)
				return err
			})
			return outcome, err
		})
	}
}

// forDatabase runs a handler's work on one database. It is the one place where a *database.Problem becomes a wait or a refusal.
func forDatabase(op *operation.Operation, key client.ObjectKey, work func() (fsm.Outcome, error)) (fsm.Outcome, error) {
	outcome, err := work()
	switch problem, isProblem := errors.AsType[*database.Problem](err); {
	case apierrors.IsConflict(err):
		// Usually the object's status was written after we read it. Read it again at once.
		return fsm.Checkpoint(), nil
	case !isProblem:
		return outcome, err
	case problem.Final:
		return refuse(problem.Reason, "%s", problem.Message)
	default:
		return waitFor(op, key, problem.Member, problem.Reason, "%s", problem.Message)
	}
}

// waitFor waits for a database, or for its pod if one is named. It polls, because no watch reports the state of a server.
func waitFor(op *operation.Operation, key client.ObjectKey, pod string, reason v1alpha1.Reason, format string, args ...any) (fsm.Outcome, error) {
	blocker := operation.Blocker("DatabaseCluster", key.Name, reason, "%s: %s", key, fmt.Sprintf(format, args...))
	if blocker.Namespace = key.Namespace; pod != "" {
		blocker.Kind, blocker.Name = "Pod", pod
	}
	return op.WaitFor(blocker).Until(op.Now.Add(operation.Poll)), nil
}

func (s *Subject) wait(reason v1alpha1.Reason, format string, args ...any) (fsm.Outcome, error) {
	return waitFor(s.op, client.ObjectKeyFromObject(s.cluster), "", reason, format, args...)
}

func refuse(reason v1alpha1.Reason, format string, args ...any) (fsm.Outcome, error) {
	return fsm.Outcome{}, fsm.Refuse(reason, format, args...)
}

// withTarget loads the target's database for the length of one call. It refuses a target that has changed since Validating.
func (h *Handlers) withTarget(ctx context.Context, op *operation.Operation, use func(context.Context, *Subject) error) error {
	s, err := h.loadTarget(ctx, op, databaseKey(op))
	if err != nil {
		return err
	}
	defer s.cluster.Close()
	if rack := s.member.Rack; rack.Set == nil || rack.Set.UID != op.Member.RackUID {
		return fsm.Refuse(v1alpha1.ReasonTargetGone, "StatefulSet %s was deleted, or replaced by a new one with the same name", rack.Name)
	}
	if _, snapshots := s.cluster.DB.(database.Snapshotter); (op.Member.Snapshot != "" && !snapshots) || (op.Member.Layout != nil && !s.cluster.HasPrimaryRole()) {
		return fsm.Refuse(v1alpha1.ReasonTargetGone, "DatabaseCluster %s was replaced by one for a different kind of database", s.cluster.Name)
	}
	return use(ctx, s)
}

// loadTarget returns the Subject of the operation's member, whose StatefulSet may be missing. The caller closes its cluster.
func (h *Handlers) loadTarget(ctx context.Context, op *operation.Operation, key client.ObjectKey) (*Subject, error) {
	c, err := h.load(ctx, key)
	if err != nil {
		return nil, err
	}
	name, ordinal, _ := members.SplitName(op.Spec.Member.Name)
	if rack := c.Rack(name); rack != nil {
		return &Subject{op: op, cluster: c, member: rack.MemberAt(ordinal)}, nil
	}
	c.Close()
	return nil, fsm.Refuse(v1alpha1.ReasonTargetGone, "DatabaseCluster %s no longer lists StatefulSet %s", c.Name, name)
}

// errNoDatabase is the cause of the refusal that a deleted DatabaseCluster gives.
var errNoDatabase = errors.New("the DatabaseCluster is gone")

// load reads a database without the cache, because steps act on its holds, its layout and its members' IDs.
func (h *Handlers) load(ctx context.Context, key client.ObjectKey) (*members.Cluster, error) {
	dbc := &v1alpha1.DatabaseCluster{}
	if err := h.Live.Get(ctx, key, dbc); apierrors.IsNotFound(err) {
		return nil, &fsm.Refusal{Reason: string(v1alpha1.ReasonTargetGone), Message: fmt.Sprintf("DatabaseCluster %s was deleted", key), Cause: errNoDatabase}
	} else if err != nil {
		return nil, fmt.Errorf("get DatabaseCluster %s: %w", key, err)
	}
	return h.loader().Load(ctx, dbc)
}

func (h *Handlers) loader() members.Loader { return members.Loader{Live: h.Live, Drivers: h.Databases} }

func databaseKey(op *operation.Operation) client.ObjectKey {
	return client.ObjectKey{Namespace: string(op.Spec.Member.Namespace), Name: string(op.Member.Database)}
}

// withLock does work on a database once the operation has its lock. Admission normally grants that. Here the operation
// asks for a lock that admission did not foresee, as when a member lands on the node just before the cordon.
func (h *Handlers) withLock(ctx context.Context, op *operation.Operation, key client.ObjectKey, work func() (fsm.Outcome, error)) (fsm.Outcome, error) {
	lock := members.LockName(key)
	granted, _ := h.Admitter.Answer(op.UID, op.Yields)
	switch {
	case slices.Contains(op.Locks, lock):
		return forDatabase(op, key, work)
	case slices.Contains(granted, lock):
		op.Locks, op.WantedLock = append(op.Locks, lock), ""
		return fsm.Checkpoint(), nil
	case op.WantedLock != lock:
		op.WantedLock = lock
		return fsm.Checkpoint(), nil
	}
	ahead, err := h.operationsAhead(ctx, op)
	if err != nil {
		return fsm.Outcome{}, err
	}
	if len(ahead) == 0 {
		return waitFor(op, key, "", v1alpha1.ReasonLocked, "waiting for the database's lock")
	}
	if contested := lockToYield(op, ahead); contested != "" {
		// The operation asks for the lock again before it next touches that database.
		op.Locks = slices.DeleteFunc(op.Locks, func(own string) bool { return own == contested })
		op.Yields++
		return fsm.Checkpoint(), nil
	}
	return waitFor(op, key, "", v1alpha1.ReasonLocked, "operation %s has the database's lock", ahead[0].Name)
}

// operationsAhead returns the chain of operations that this one waits for. Each has the lock that the one before it wants.
func (h *Handlers) operationsAhead(ctx context.Context, op *operation.Operation) (ahead []*v1alpha1.NodeOperation, err error) {
	for lock := op.WantedLock; lock != "" && !slices.Contains(op.Locks, lock); {
		var holders v1alpha1.NodeOperationList
		if err := h.Cache.List(ctx, &holders, client.MatchingFields{index.OperationLock: lock}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("find the holder of %s: %w", lock, err)
		}
		i := slices.IndexFunc(holders.Items, func(holder v1alpha1.NodeOperation) bool {
			return holder.UID != op.UID && !slices.ContainsFunc(ahead, func(seen *v1alpha1.NodeOperation) bool { return seen.UID == holder.UID })
		})
		if i < 0 {
			break
		}
		ahead, lock = append(ahead, &holders.Items[i]), holders.Items[i].Status.WantedLock
	}
	return ahead, nil
}

// lockToYield returns the lock that the operation must give up to end a deadlock, or nothing.
// Of the operations that wait for each other, exactly one yields: one that has evicted
// nothing yet if there is such a one, and among equals the last by name.
func lockToYield(op *operation.Operation, ahead []*v1alpha1.NodeOperation) string {
	contested := ahead[len(ahead)-1].Status.WantedLock
	if !slices.Contains(op.Locks, contested) {
		return ""
	}
	early := op.Phase == v1alpha1.PhaseHandingOver
	for _, other := range ahead {
		if otherEarly := other.Status.Phase == v1alpha1.PhaseHandingOver; (otherEarly && !early) || (otherEarly == early && other.Name > op.Name) {
			return ""
		}
	}
	return contested
}
