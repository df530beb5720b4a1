package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeops-dev/nodeops/internal/plugin/cluster"
)

// completionTimeout keeps the Tab key from hanging on a cluster that is away.
const completionTimeout = 5 * time.Second

func (a *app) addCompletion(root *cobra.Command) {
	complete(root, "context", func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		config, _ := a.kubeconfig.ToRawKubeConfigLoader().RawConfig()
		return matching(slices.Sorted(maps.Keys(config.Contexts)), nil, prefix)
	})
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a completion script for running the plugin directly"
	completion.Long = `Print a script that completes kubectl-nodeops. Completing "kubectl nodeops" needs
no script, only a link on the PATH.`
	completion.Example = `  # Complete "kubectl nodeops", in any shell that completes kubectl
  ln -s "$(command -v kubectl-nodeops)" ~/.local/bin/kubectl_complete-nodeops`
	for _, shell := range completion.Commands() {
		shell.Example = "  kubectl-nodeops completion " + shell.Name()
	}
}

func (a *app) completeNodes(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return matching(a.namesOf(cmd.Context(), nodeKind), given, prefix)
}

func (a *app) completeSubjects(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return matching(a.namesOf(cmd.Context(), cluster.RequestKind, cluster.OperationKind, nodeKind), given, prefix)
}

// namesOf keeps quiet about errors, which would land in the middle of the user's line.
func (a *app) namesOf(ctx context.Context, kinds ...schema.GroupVersionKind) (all []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	if a.connect() != nil {
		return nil
	}
	for _, kind := range kinds {
		names, _ := a.cluster.Names(ctx, kind)
		all = append(all, names...)
	}
	return all
}

func matching(all, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(all, func(name string) bool {
		return !strings.HasPrefix(name, prefix) || slices.Contains(given, name)
	}), cobra.ShellCompDirectiveNoFileComp
}
