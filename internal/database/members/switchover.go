package members

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
)

// ChooseSuccessor returns the best of the candidates that the Services can follow. The cluster must have a primary.
// A final Problem says that an operator or a Service would defeat a switchover to any of them.
func (c *Cluster) ChooseSuccessor(candidates []*Member) (*Member, error) {
	if err := c.checkOwnerAllowsSwitchover(); err != nil {
		return nil, err
	}
	var refusal error
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(m *Member) bool {
		err := c.checkServicesMove(c.Primary(), m)
		refusal = cmp.Or(refusal, err)
		return err != nil
	})
	if len(candidates) == 0 && refusal != nil {
		return nil, refusal
	}
	return ChoosePrimary(candidates)
}

// CheckSwitchover returns what would defeat a switchover: an operator, a Service, or something that the driver finds. It changes nothing.
func (c *Cluster) CheckSwitchover(ctx context.Context, from, to *Member) (warning string, err error) {
	if err := cmp.Or(c.checkOwnerAllowsSwitchover(), c.checkServicesMove(from, to)); err != nil {
		return "", err
	}
	if checker, can := c.DB.(database.SwitchoverChecker); can && !c.OperatorMovesPrimary() {
		return checker.CheckSwitchover(ctx, from.Member, to.Member)
	}
	return "", nil
}

// Forecast says whether a switchover could work now. The zero value means that the question does not arise.
type Forecast struct {
	// Successor is the member that would become the primary, unless there is a Problem.
	Successor, Warning string
	Problem            *database.Problem
}

// ForecastSwitchover checks a switchover to the best of the candidates, in a cluster that has been observed.
func (c *Cluster) ForecastSwitchover(ctx context.Context, candidates []*Member) Forecast {
	if c.Primary() == nil || len(candidates) == 0 {
		return Forecast{}
	}
	successor, err := c.ChooseSuccessor(candidates)
	if err != nil {
		return Forecast{Problem: database.AsProblem(err)}
	}
	warning, err := c.CheckSwitchover(ctx, c.Primary(), successor)
	return Forecast{Successor: successor.Name, Warning: warning, Problem: database.AsProblem(err)}
}

// VerifyServers returns nil if "to" is the only member that takes writes. If the driver can compare
// transactions, "to" must also have all those of "from". A final Problem says that waiting cannot help.
func (c *Cluster) VerifyServers(ctx context.Context, from, to *Member) error {
	if verifier, can := c.DB.(database.SwitchoverVerifier); can {
		return verifier.VerifySwitchover(ctx, from.Member, to.Member)
	}
	c.Observe(ctx)
	switch other := find(c.Without(to), (*Member).writable); {
	case other != nil:
		return database.Refuse(v1alpha1.ReasonSeveralPrimaries, "%s takes writes", other.Name)
	case to.State.Primary:
		return nil
	case !to.State.Answers:
		return to.Problem()
	}
	return database.Wait(v1alpha1.ReasonNoPrimary, "no server takes writes: %s is read-only", to.Name)
}

// writable reports whether the server takes writes, be it as the primary or as a replica that is not read-only.
func (m *Member) writable() bool {
	return m.State.Primary || (m.State.Problem != nil && m.State.Problem.Reason == v1alpha1.ReasonSeveralPrimaries)
}

// CheckNoUnverifiedHold returns a Problem if any member is held because its switchover could not be verified.
func (c *Cluster) CheckNoUnverifiedHold() error {
	for _, member := range slices.Sorted(maps.Keys(FailedHolds(c.DatabaseCluster))) {
		if problem := UnverifiedHold(c.DatabaseCluster, member); problem != nil {
			return problem
		}
	}
	return nil
}
