package aws

import (
	"context"
	"time"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

// How long after its launch EC2 and the group may still not list an instance.
const (
	ec2Lag   = 10 * time.Minute
	groupLag = 30 * time.Second
)

func (p *provider) Terminate(ctx context.Context, change machine.Change) (machine.Step, error) {
	c, err := p.begin(ctx, change)
	if err != nil {
		return machine.Step{}, err
	}
	if !c.Terminating {
		c.Terminating = true
		return c.save()
	}
	serving := c.group.stateOf(c.old) == inService
	if c.Order == machine.TerminateFirst && c.Recipe != byVacancy && serving && (c.group.whyNoToken() != "" || !c.group.canShrink()) {
		return c.chooseVacancy()
	}
	if serving && c.group.seen.Before(c.Vacated) {
		return c.awaitDetach(c.old)
	}
	// An instance in Standby is not counted: a decrement would cost another its life.
	vacates := c.Order == machine.TerminateFirst && c.Recipe == byVacancy
	return c.remove(ctx, c.old, serving && !vacates, time.Time{})
}

// removeNew gives back the place that the new instance took. If it only took
// over the place of an old one that is gone, the group fills that again.
func (c *pass) removeNew(ctx context.Context) (machine.Step, error) {
	shrink := c.Recipe == byToken || !c.group.stateOf(c.old).left()
	if c.Order == machine.TerminateFirst {
		shrink = shrink && c.group.canShrink()
	}
	return c.remove(ctx, c.Made.ID, shrink, c.Made.At)
}

// remove detaches an instance and then terminates it. Only a member can be
// detached, so the decrement happens once however often it is sent, which
// TerminateInstanceInAutoScalingGroup does not promise. The launch time is zero
// for an old instance: if EC2 does not list that, it has already forgotten it.
func (c *pass) remove(ctx context.Context, id string, shrink bool, launched time.Time) (machine.Step, error) {
	switch state := c.group.stateOf(id); {
	case state.left():
		return c.destroy(ctx, id, launched)
	case state != inService && state != standby:
		return memo.Wait("instance %s is %s in Auto Scaling group %s", id, state, c.Pool)
	case shrink && !c.group.canShrink():
		return memo.Wait("Auto Scaling group %s is at its minimum size", c.Pool)
	default:
		if err := c.api.detach(ctx, c.Pool, id, shrink && state == inService); err != nil {
			return machine.Step{}, err
		}
		return c.awaitDetach(id)
	}
}

func (c *pass) awaitDetach(id string) (machine.Step, error) {
	return memo.Wait("instance %s is Detaching in Auto Scaling group %s", id, c.Pool)
}

func (c *pass) destroy(ctx context.Context, id string, launched time.Time) (machine.Step, error) {
	i, found, err := c.api.instance(ctx, id)
	switch {
	case err != nil:
		return machine.Step{}, err
	case !found && c.Now.Before(launched.Add(ec2Lag)):
		return memo.Wait("EC2 does not list instance %s yet", id)
	case !found || i.state == machine.Gone:
		return machine.Step{Done: true}, nil
	case i.state == machine.Running && i.group() == c.Pool && c.group.stateOf(id) == absent && c.Now.Before(launched.Add(groupLag)):
		// Either the group does not show it yet, or EC2 still shows the tag from before the detach.
		return memo.Wait("instance %s is leaving Auto Scaling group %s", id, c.Pool)
	case i.state == machine.Running:
		if err := c.api.terminate(ctx, id); err != nil {
			return machine.Step{}, err
		}
	}
	return memo.Wait("instance %s is shutting down", id)
}
