package plugin

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// Commands returns the tree of commands to be read, and not to be run.
func Commands() *cobra.Command {
	return (&app{kubeconfig: genericclioptions.NewConfigFlags(true)}).rootCommand()
}
