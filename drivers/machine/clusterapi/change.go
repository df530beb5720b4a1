package clusterapi

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

// creationGrace is how long a rollback waits for the Machine that it asked for.
// Taking the replica back while that Machine appears could cost another its life.
const creationGrace = time.Minute

// launchedAnnotation holds the key that a Machine was made for. It takes over
// from the lock as the proof that the key has had its Machine.
const launchedAnnotation = "nodeops.dev/launched-by"

// state is the memo.
type state struct {
	Launching bool     `json:"launching,omitempty"`
	Made      *tracked `json:"made,omitempty"`
	Leaving   *tracked `json:"leaving,omitempty"`
}

type tracked struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Deleted says that the Machine is on its way out, and the replicas are right.
	Deleted bool `json:"deleted,omitempty"`
}

// pass is one call's view of a change.
type pass struct {
	api
	machine.Change
	state
	pool *deployment
	lock *lock
}

func (p *provider) step(ctx context.Context, change machine.Change, act func(*pass, context.Context) (machine.Step, error)) (machine.Step, error) {
	c := &pass{api: p.api, Change: change}
	var err error
	if c.state, err = memo.Read[state](change); err != nil {
		return machine.Step{}, err
	}
	if c.pool, err = p.deployment(ctx, change.Pool); err != nil {
		return machine.Step{}, err
	}
	if c.lock, err = c.pool.lock(); err != nil {
		return machine.Step{}, err
	}
	step, err := act(c, ctx)
	if apierrors.IsConflict(err) {
		return c.awaitTurn()
	}
	return step, err
}

func (c *pass) save() (machine.Step, error) { return memo.Save(c.state) }

func (c *pass) awaitTurn() (machine.Step, error) {
	return memo.Wait("another change of MachineDeployment %s goes first: see its annotation %s", c.Pool, lockAnnotation)
}

// fetch returns nil if the Machine is gone.
func (c *pass) fetch(ctx context.Context, t *tracked) (*capiMachine, error) {
	m, err := get[capiMachine](ctx, c.api, machines, t.Name)
	if m == nil || m.UID != t.UID {
		return nil, err
	}
	return m, nil
}

func (p *provider) Launch(ctx context.Context, change machine.Change) (machine.Step, error) {
	return p.step(ctx, change, (*pass).launch)
}

func (c *pass) launch(ctx context.Context) (machine.Step, error) {
	switch {
	case !c.Launching:
		c.Launching = true
		return c.save()
	case c.Made != nil:
		return c.awaitProviderID(ctx)
	case c.lock != nil && !c.holds(""):
		return c.awaitTurn()
	}
	members, err := c.members(ctx, c.Pool)
	if err != nil {
		return machine.Step{}, err
	}
	if m := find(members, func(m capiMachine) bool { return m.Annotations[launchedAnnotation] == c.Key }); m != nil {
		return c.take(m)
	}
	if c.holds("") {
		return c.claim(members)
	}
	if why := c.unsettled(members); why != "" {
		return machine.Step{Waiting: why}, nil
	}
	if err := c.resize(ctx, +1, &lock{Key: c.Key, Resized: c.Now, Before: baselineOf(members)}); err != nil {
		return machine.Step{}, err
	}
	return c.awaitCreation()
}

func (c *pass) claim(members []capiMachine) (machine.Step, error) {
	m := find(living(members), c.lock.Before.lacks)
	if m == nil {
		return c.awaitCreation()
	}
	return c.take(m)
}

func (c *pass) take(m *capiMachine) (machine.Step, error) {
	c.Made = &tracked{Name: m.Name, UID: m.UID}
	return c.save()
}

func (c *pass) awaitCreation() (machine.Step, error) {
	return memo.Wait("MachineDeployment %s has not created the Machine yet, and will not while one is being deleted", c.Pool)
}

func (c *pass) awaitProviderID(ctx context.Context) (machine.Step, error) {
	m, err := c.fetch(ctx, c.Made)
	if m != nil && c.holds("") {
		err = c.annotate(ctx, m, map[string]*string{launchedAnnotation: &c.Key})
	}
	if err == nil {
		err = c.release(ctx, "")
	}
	switch {
	case err != nil:
		return machine.Step{}, err
	case m == nil || m.deleting():
		return machine.Step{}, machine.Refuse("the new Machine %s was deleted before it had joined", c.Made.Name)
	case m.Spec.ProviderID == "":
		return memo.Wait("Machine %s has no provider ID yet", m.Name)
	default:
		return machine.Step{Done: true, ProviderID: m.Spec.ProviderID}, nil
	}
}

func (p *provider) Terminate(ctx context.Context, change machine.Change) (machine.Step, error) {
	return p.step(ctx, change, (*pass).terminate)
}

func (c *pass) terminate(ctx context.Context) (machine.Step, error) {
	if c.Leaving != nil {
		return c.remove(ctx, c.Leaving)
	}
	all, err := list[capiMachine](ctx, c.api, machines, nil)
	if err != nil {
		return machine.Step{}, err
	}
	m := withProviderID(all, c.Old)
	if m == nil {
		// Check saw this Machine, and a Machine outlives its infrastructure.
		return machine.Step{Done: true}, nil
	}
	c.Leaving = &tracked{Name: m.Name, UID: m.UID}
	return c.save()
}

func (p *provider) Revert(ctx context.Context, change machine.Change, keepNew bool) (machine.Step, error) {
	if change.Memo == "" {
		return machine.Step{Done: true}, nil
	}
	return p.step(ctx, change, func(c *pass, ctx context.Context) (machine.Step, error) { return c.revert(ctx, keepNew) })
}

func (c *pass) revert(ctx context.Context, keepNew bool) (machine.Step, error) {
	spared := c.Leaving
	if keepNew && c.Made != nil && c.holds(c.Made.Name) {
		spared = c.Made
	}
	switch {
	case c.holds("") && c.Made == nil:
		return c.abandonLaunch(ctx)
	case c.holds(""):
		return c.released(c.release(ctx, ""))
	case spared != nil && c.holds(spared.Name) && c.lock.Resized.IsZero():
		return c.released(c.abandonRemoval(ctx, spared))
	case spared != nil && c.holds(spared.Name):
		// Cluster API may be acting on the decrement already: see it through.
		step, err := c.remove(ctx, spared)
		step.Done = false
		return step, err
	case c.Made == nil || keepNew:
		return machine.Step{Done: true}, nil
	case c.New == "":
		m, err := c.fetch(ctx, c.Made)
		if err != nil {
			return machine.Step{}, err
		}
		if m != nil && m.Spec.ProviderID != "" {
			return machine.Step{ProviderID: m.Spec.ProviderID}, nil
		}
	}
	return c.remove(ctx, c.Made)
}

// released ends a pass that let go of the lock, since its view of the deployment is now stale.
func (c *pass) released(err error) (machine.Step, error) {
	return machine.Step{Waiting: "releasing MachineDeployment " + c.Pool}, err
}

func (c *pass) abandonLaunch(ctx context.Context) (machine.Step, error) {
	members, err := c.members(ctx, c.Pool)
	if err != nil {
		return machine.Step{}, err
	}
	alive := living(members)
	switch {
	case find(alive, c.lock.Before.lacks) != nil || c.Now.Sub(c.lock.Resized) < creationGrace:
		return c.claim(members)
	case len(alive) < c.pool.Spec.Replicas && rollingOut(members):
		// The replica would be taken back from the oldest set, and not from the one that owes a Machine.
		return c.awaitCreation()
	case len(alive) < c.pool.Spec.Replicas:
		return c.released(c.resize(ctx, -1, nil))
	}
	return c.released(c.release(ctx, "")) // someone else has put the replicas back
}
