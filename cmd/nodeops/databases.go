package main

import (
	"errors"
	"flag"
	"net/url"

	"github.com/nodeops-dev/nodeops/drivers/database"
	"github.com/nodeops-dev/nodeops/drivers/database/mysql"
	"github.com/nodeops-dev/nodeops/drivers/database/orchestrator"
	"github.com/nodeops-dev/nodeops/drivers/database/scylla"
)

// databases registers the drivers' flags, and returns every driver.
func databases(flags *flag.FlagSet) []database.Driver {
	orchestrated := &orchestrator.Driver{}
	flags.Func("orchestrator-url", "Base `URL` of an orchestrator that any DatabaseCluster may name. It can be repeated.", func(value string) error {
		if parsed, err := url.Parse(value); err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" || parsed.User != nil {
			return errors.New("must be an http or https URL with no credentials in it")
		}
		orchestrated.URLs = append(orchestrated.URLs, value)
		return nil
	})
	return []database.Driver{
		scylla.Driver{},
		mysql.Driver{},
		orchestrated,
	}
}
