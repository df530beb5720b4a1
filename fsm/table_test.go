package fsm_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nodeops-dev/nodeops/fsm"
)

type (
	row   = fsm.Row[string, *script]
	edges = map[fsm.Event]string
)

// script is a subject that says what its handlers do.
type script struct {
	outcome, check fsm.Outcome
	err, enterErr  error
	optional, busy bool
	ran            []string
	overdue        bool
}

func follow(name string) fsm.Handler[*script] {
	return func(ctx context.Context, s *script) (fsm.Outcome, error) {
		s.ran, s.overdue = append(s.ran, name), fsm.Overdue(ctx)
		if name == "check" {
			return s.check, nil
		}
		return s.outcome, s.err
	}
}

func rows() []row {
	work := func(phase, next string) row {
		return row{
			Phase: phase, Run: follow(phase), Timeout: time.Hour, StuckAfter: 10 * time.Minute, Requeue: time.Minute,
			On: edges{fsm.Done: next, fsm.Failed: "Bad", fsm.TimedOut: "Bad", fsm.Cancelled: "Bad"},
		}
	}
	first, optional, final := work("First", "Optional"), work("Optional", "Final"), work("Final", "Good")
	first.Pausable, first.Uninterruptible = true, func(s *script) bool { return s.busy }
	optional.When = func(_ context.Context, s *script) bool { return s.optional }
	final.PointOfNoReturn = follow("check")
	return []row{first, optional, final,
		{Phase: "Good", Final: true, Enter: func(_ context.Context, s *script) error { return s.enterErr }},
		{Phase: "Bad", Final: true},
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func([]row) []row{
		"no rows":                           func([]row) []row { return nil },
		"phase First has two rows":          func(r []row) []row { return append(r, r[0]) },
		`to the unknown phase "Nowhere"`:    func(r []row) []row { r[0].On[fsm.Done] = "Nowhere"; return r },
		"First leads on Done to itself":     func(r []row) []row { r[0].On[fsm.Done] = "First"; return r },
		"phase Optional cannot be reached":  func(r []row) []row { r[0].On[fsm.Done] = "Final"; return r },
		"First has no timeout":              func(r []row) []row { r[0].Timeout = 0; return r },
		"First has no TimedOut edge":        func(r []row) []row { delete(r[0].On, fsm.TimedOut); return r },
		"First has no requeue interval":     func(r []row) []row { r[0].Requeue = 0; return r },
		"First has no handler":              func(r []row) []row { r[0].Run = nil; return r },
		"is patient, but has a timeout":     func(r []row) []row { r[0].Patient = true; return r },
		"has Enter, but is not final":       func(r []row) []row { r[0].Enter = r[3].Enter; return r },
		"may be skipped, but has no Done":   func(r []row) []row { delete(r[1].On, fsm.Done); return r },
		"more than one point of no return":  func(r []row) []row { r[0].PointOfNoReturn = follow("check"); return r },
		"loop of rows that may all be skip": func(r []row) []row { r[0].When, r[1].On[fsm.Done] = r[1].When, "First"; return r },
		"Bad has no path to a final phase": func(r []row) []row {
			r[4] = row{Phase: "Bad", Run: follow("Bad"), Patient: true}
			return r
		},
	} {
		if _, err := fsm.NewTable("t", spoil(rows())...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestExactlyTheDeclaredEdgesAreLegal(t *testing.T) {
	table, err := fsm.NewTable("t", rows()...)
	if err != nil {
		t.Fatal(err)
	}
	for _, from := range rows() {
		for _, event := range []fsm.Event{fsm.Done, fsm.Failed, fsm.TimedOut, fsm.Cancelled, "Unheard"} {
			want, legal := from.On[event]
			if to, err := table.Next(from.Phase, event); legal != (err == nil) || (legal && to != want) {
				t.Errorf("%s on %s leads to %s, %v", from.Phase, event, to, err)
			}
		}
	}
}
