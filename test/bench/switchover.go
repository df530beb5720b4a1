package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
	"github.com/nodeops-dev/nodeops/internal/mysqld"
	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/internal/sandboxdb"
	"github.com/nodeops-dev/nodeops/test/internal/rig"
)

// writerPace is a writer's rest between tries. It is the resolution of the pause.
const writerPace = 2 * time.Millisecond

func switchoverBenchmark(flags *flag.FlagSet) func(context.Context) error {
	rounds := flags.Int("rounds", 15, "Switchovers of each kind, taken in turns.")
	return func(ctx context.Context) error {
		if *rounds < 1 {
			return errors.New("-rounds must be at least 1")
		}
		host, err := mysqld.NewHost(ctx)
		if err != nil {
			return err
		}
		defer host.Close()
		return onStage(ctx, func(s *stage) error {
			if _, err := s.AddNode(ctx, "databases"); err != nil {
				return err
			}
			progress("starting three MySQL servers")
			db, err := sandboxdb.InstallMySQL(ctx, s.Cluster, host, sandboxdb.Options{Namespace: "shop", Controller: rig.User, Durable: true})
			if err != nil {
				return err
			}
			writers := mysqld.StartWriters(db.Servers, writerPace)
			defer writers.Stop()
			return switchovers{s, db, writers}.compare(ctx, *rounds)
		})
	}
}

type switchovers struct {
	*stage
	db      *sandboxdb.MySQL
	writers *mysqld.Writers
}

func (s switchovers) compare(ctx context.Context, rounds int) error {
	var floor, ours []time.Duration
	for round := range rounds {
		bare, err := s.pauseOf(ctx, s.byHand)
		if err != nil {
			return err
		}
		operated, err := s.pauseOf(ctx, s.byOperation)
		if err != nil {
			return err
		}
		floor, ours = append(floor, bare), append(ours, operated)
		progress("round %d: %s by a bare loop, %s by nodeops", round+1, bare.Round(time.Millisecond), operated.Round(time.Millisecond))
	}
	if err := sandbox.Await(ctx, func() error { return s.writers.Verify(ctx) }); err != nil {
		return err
	}
	row := func(name string, pauses []time.Duration) string {
		return fmt.Sprintf("%s\t%s\t%s\t%.2fx", name, median(pauses).Round(100*time.Microsecond),
			slices.Max(pauses).Round(100*time.Microsecond), float64(median(pauses))/float64(median(floor)))
	}
	printTable("PAUSE IN WRITES\tMEDIAN\tLONGEST\tOF THE FLOOR", row("bare SQL loop", floor), row("nodeops", ours))
	fmt.Printf("\nMySQL %s: %d writes acknowledged, none lost.\n", mysqld.Version84, s.writers.Acknowledged())
	return nil
}

// A switchover returns once another server takes the writes, with what is left to tidy.
type switchover func(ctx context.Context, primary int) (tidy func() error, err error)

// pauseOf returns the longest gap between two acknowledged writes.
func (s switchovers) pauseOf(ctx context.Context, run switchover) (time.Duration, error) {
	if err := s.db.AwaitHealthy(ctx); err != nil {
		return 0, err
	}
	time.Sleep(time.Second) // The replicas catch up, and the controller goes quiet.
	primary := slices.IndexFunc(s.db.Servers(), func(server *mysqld.Server) bool { return server.TakesWrites(ctx) })
	if primary < 0 {
		return 0, errors.New("no server takes writes")
	}
	s.writers.LongestPause()
	tidy, err := run(ctx, primary)
	if err != nil {
		return 0, err
	}
	before := s.writers.Acknowledged()
	err = sandbox.Await(ctx, func() error {
		if s.writers.Acknowledged() == before {
			return errors.New("writes have not resumed")
		}
		return nil
	})
	pause := s.writers.LongestPause()
	return pause, errors.Join(err, tidy())
}

// byHand sends the driver's statements over open connections. It saves nothing, and moves no label.
func (s switchovers) byHand(ctx context.Context, primary int) (func() error, error) {
	from, others := s.db.Servers()[primary], slices.Delete(s.db.Servers(), primary, primary+1)
	to := others[0]
	var written, extra string
	var timedOut bool
	err := errors.Join(
		from.Exec(ctx, "SET PERSIST super_read_only = ON, read_only = ON"),
		from.DB.QueryRowContext(ctx, "SELECT @@global.gtid_executed").Scan(&written),
		to.DB.QueryRowContext(ctx, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 5)", written).Scan(&timedOut),
		to.DB.QueryRowContext(ctx, "SELECT GTID_SUBTRACT(@@global.gtid_executed, ?)", written).Scan(&extra),
	)
	if err != nil || timedOut || extra != "" {
		return nil, errors.Join(errors.New("the candidate did not catch up exactly"), err)
	}
	err = to.Exec(ctx, "STOP REPLICA", "RESET REPLICA ALL", "SET PERSIST super_read_only = OFF, read_only = OFF")
	return func() error { return nil }, errors.Join(err, from.Follow(ctx, to), others[1].Follow(ctx, to))
}

func (s switchovers) byOperation(ctx context.Context, primary int) (func() error, error) {
	operate := func(kind v1alpha1.OperationType) error {
		op := &v1alpha1.NodeOperation{ObjectMeta: metav1.ObjectMeta{GenerateName: "switchover-"}}
		op.Spec.Type, op.Spec.Member = kind, &v1alpha1.MemberReference{Namespace: "shop", Name: sandboxdb.Member(int32(primary))}
		if err := s.Create(ctx, op); err != nil {
			return err
		}
		time.Sleep(time.Second) // Polling would take the cores from what is being timed.
		return sandbox.Await(ctx, func() error {
			err := rig.Refresh(ctx, s.Client, op)
			if err == nil && op.Status.Phase != v1alpha1.PhaseSucceeded {
				err = fmt.Errorf("the %s is %s: %s", kind, op.Status.Phase, op.Status.Message)
			}
			return err
		})
	}
	return func() error { return operate(v1alpha1.Join) }, operate(v1alpha1.Drain)
}
