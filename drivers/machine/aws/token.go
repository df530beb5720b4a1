package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

const (
	tokenPrefix = "nodeops-"
	// AWS forgets a client token after eight hours, and would then launch again.
	tokenLifetime = 7 * time.Hour
	firstRetry    = 15 * time.Second
)

// rejections are the faults that say that a request was not carried out.
var rejections = []string{"ValidationError", "AccessDenied", "AccessDeniedException", "LimitExceeded"}

// request is what a repeated launch must repeat exactly.
type request struct {
	Zone string    `json:"zone"`
	At   time.Time `json:"at"`
}

func (c *pass) token() string { return fmt.Sprintf("%s%s-%d", tokenPrefix, c.Key, c.Attempt) }

// planLaunch runs only while it is certain that nothing has been launched.
func (c *pass) planLaunch() (machine.Step, error) {
	g := c.group
	switch {
	case c.Expired:
		return machine.Step{}, machine.Refuse("a launch in Auto Scaling group %s went unanswered for too long to be repeated safely, and no member came of it", g.name)
	case c.Order == machine.LaunchFirst && (g.whyNoToken() != "" || !g.canGrow()):
		if err := g.allows(c.Order); err != nil {
			return machine.Step{}, err
		}
		if state := g.stateOf(c.old); state != inService {
			return machine.Step{}, machine.Refuse("instance %s is now %s in Auto Scaling group %s", c.old, state, g.name)
		}
		return c.chooseVacancy()
	case !g.canGrow():
		return memo.Wait("Auto Scaling group %s is at its maximum size", g.name)
	case c.Now.Before(c.RetryAt):
		return memo.Wait("Auto Scaling group %s launched nothing: %s", g.name, c.Failure)
	}
	c.Recipe, c.Request = byToken, &request{Zone: g.zoneFor(c.Zone, c.Attempt), At: c.Now}
	return c.save()
}

// send repeats the saved request until AWS has said what became of it.
func (c *pass) send(ctx context.Context) (machine.Step, error) {
	if c.Now.Sub(c.Request.At) > tokenLifetime {
		c.Expired = true
		return c.search(ctx, "")
	}
	output, err := c.api.launch(ctx, c.Pool, c.Request.Zone, c.token())
	if f, ok := errors.AsType[*fault](err); ok && slices.Contains(rejections, f.code) {
		// That speaks for this copy of the request only. An earlier one may have filled the group.
		return c.search(ctx, f.Error())
	}
	if err != nil {
		return machine.Step{}, err
	}
	for _, batch := range output.Instances {
		if len(batch.InstanceIds) > 0 {
			return c.take(batch.InstanceIds[0], c.Request.Zone)
		}
	}
	failure := "AWS gave no reason"
	if len(output.Errors) > 0 {
		failure = fmt.Sprintf("%s: %.300s", aws.ToString(output.Errors[0].ErrorCode), aws.ToString(output.Errors[0].ErrorMessage))
	}
	return c.failed(failure)
}

// search looks through the group for the instance that has our token.
func (c *pass) search(ctx context.Context, failure string) (machine.Step, error) {
	var err error
	if c.group, err = c.api.group(ctx, c.Pool); err != nil {
		return machine.Step{}, err
	}
	members, complete, err := c.activeMembers(ctx, c.group)
	if err != nil {
		return machine.Step{}, err
	}
	if at := slices.IndexFunc(members, func(i instance) bool { return i.token == c.token() }); at >= 0 {
		return c.take(members[at].id, c.Request.Zone)
	}
	if !complete {
		return c.awaitListing()
	}
	return c.failed(failure)
}

func (c *pass) awaitListing() (machine.Step, error) {
	return memo.Wait("EC2 does not list every new instance of Auto Scaling group %s yet", c.Pool)
}

// failed moves on to a new token, after a pause unless the group was merely full.
func (c *pass) failed(failure string) (machine.Step, error) {
	if c.group.canGrow() {
		c.RetryAt = c.Now.Add(firstRetry << min(c.Attempt, 3))
	}
	c.Request, c.Failure = nil, failure
	c.Attempt++
	return c.save()
}
