package replication

import (
	"cmp"
	"slices"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/drivers/database"
)

// Verify implements database.SwitchoverVerifier for a fresh reading of every member.
// It ignores a third member that does not answer.
func Verify(from, to string, servers []Server) error {
	old, promoted := Named(servers, from), Named(servers, to)
	var writable []string
	for _, s := range servers {
		if s.Err == nil && !s.ReadOnly {
			writable = append(writable, s.Name)
		}
	}
	// A server that still replicates may yet receive what it lacks.
	if old.Err == nil && promoted.Err == nil && (promoted.Source == nil || !promoted.ReadOnly) {
		if lacks, err := Lacks(promoted, old); err != nil {
			return err
		} else if lacks {
			return database.Refuse(v1alpha1.ReasonErrantTransactions, "%s has transactions that %s lacks", from, to)
		}
	}
	switch {
	case len(writable) > 1:
		return database.Refuse(v1alpha1.ReasonSeveralPrimaries, "%s", severalPrimaries(writable).Message)
	case len(writable) == 1 && writable[0] != to:
		return database.Refuse(v1alpha1.ReasonSwitchoverAborted, "%s takes the writes, and not %s", writable[0], to)
	case promoted.Err == nil && promoted.ReadOnly:
		return database.Wait(v1alpha1.ReasonNoPrimary, "no server takes writes: %s is read-only", to)
	}
	return cmp.Or(promoted.Err, old.Err)
}

// Lacks reports whether the other server has a transaction that the primary does not. It ignores the
// primary's own, because the other may have been read later, or have received one just before its commit.
func Lacks(primary, other Server) (bool, error) {
	has, errPrimary := ParseGTIDSet(primary.Executed)
	wanted, errOther := ParseGTIDSet(other.Executed)
	if errPrimary != nil || errOther != nil {
		return false, database.Wait(v1alpha1.ReasonMemberError, "the gtid_executed of %s or %s cannot be read", primary.Name, other.Name)
	}
	return !has.Contains(wanted, primary.ID), nil
}

// Named returns the server of that name, or one with an error.
func Named(servers []Server, name string) Server {
	if i := slices.IndexFunc(servers, func(s Server) bool { return s.Name == name }); i >= 0 {
		return servers[i]
	}
	return Server{Name: name, Err: database.Wait(v1alpha1.ReasonMemberMissing, "%s is not a member", name)}
}
