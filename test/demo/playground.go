package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodeops-dev/nodeops/internal/programs"
)

var examples = map[string]string{
	"drain":          operation("drain", "{type: Drain, node: "+firstNode+"}"),
	"return":         operation("return", "{type: Join, node: "+firstNode+"}"),
	"upgrade":        operation("upgrade", "{type: Upgrade, node: next-a1, upgrade: {template: kubelet-upgrade, version: "+newVersion+"}}"),
	"bad-upgrade":    operation("bad-upgrade", "{type: Upgrade, node: next-c1, upgrade: {template: fail}}"),
	"grow":           operation("grow", "{type: Join, pool: next}"),
	"cycle":          operation("cycle", "{type: Cycle, node: next-b1}"),
	"decommission":   operation("decommission", "{type: Decommission, node: old-c2}"),
	"empty-old-pool": emptyOldPool,
}

const invitation = `
The sandbox is up, with nine nodes, the workloads in the namespace shop, and a machine provider.
In another terminal:

  export KUBECONFIG=%[1]s
  export PATH="$PATH:%[2]s"    # if you have no kubectl
  cd %[3]s

Things to try:

  kubectl apply -f drain.yaml                         # the cart's budget holds it up
  kubectl get nodeoperations -o wide
  kubectl -n shop scale deployment cart --replicas=3  # lets it finish
  kubectl apply -f return.yaml

  kubectl apply -f upgrade.yaml                       # or grow, cycle, decommission
  kubectl apply -f bad-upgrade.yaml                   # fails, and leaves a hold
  kubectl apply -f empty-old-pool.yaml
  kubectl get nodeoperationrequests --watch
  kubectl explain nodeoperation.spec

  curl -s http://%[4]s/metrics | grep ^nodeops_
  tail -f %[5]s

Ctrl-C ends it all, and removes these files.`

// invite prints what there is to try, and waits for Ctrl-C.
func (w *world) invite() {
	w.Do(func(ctx context.Context) error {
		bin, err := programs.Kubernetes.Dir(ctx)
		if err != nil {
			return err
		}
		dir := filepath.Join(w.Rig.Dir, "examples")
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		for name, manifest := range examples {
			if err := os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(manifest), 0o600); err != nil {
				return err
			}
		}
		w.Print(fmt.Sprintf(invitation, w.Rig.Kubeconfig, bin, dir, w.controller.MetricsAddress, w.controller.LogPath))
		return nil
	})
	w.Stay()
}
