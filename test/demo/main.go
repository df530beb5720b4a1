// Command demo shows nodeops at work on the sandbox, or leaves the sandbox up to play with.
package main

import (
	"flag"

	"github.com/nodeops-dev/nodeops/internal/sandbox"
	"github.com/nodeops-dev/nodeops/test/internal/stage"
)

func main() {
	stay := flag.Bool("sandbox", false, "Show nothing, and stay up until Ctrl-C.")
	stage.Main(sandbox.Options{}, func(s *stage.Stage) {
		w := setUp(s)
		if *stay {
			w.invite()
			return
		}
		w.drainAndReturn()
		w.emptyOldPool()
		w.upgrade()
		w.replaceMachines()
		w.sumUp()
	})
}
