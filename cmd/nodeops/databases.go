package main

import (
	"flag"

	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/drivers/database/orchestrator"
	"github.com/nodeops-dev/nodeops/drivers/database/scylla"
)

// databases registers the drivers' flags, and returns every driver.
func databases(flags *flag.FlagSet) []database.Driver {
	return []database.Driver{
		scylla.Driver{},
		mysql.Driver{},
		orchestrator.Flags(flags),
	}
}
