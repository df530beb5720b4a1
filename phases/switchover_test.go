package phases

import (
	"fmt"
	"testing"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// The API server would refuse a longer list, and with it the end of the switchover.
func TestAFullListOfHandOversDropsItsOldest(t *testing.T) {
	op := &Operation{Record: &v1alpha1.Record{}}
	name := func(i int) v1alpha1.ObjectName { return v1alpha1.ObjectName(fmt.Sprint("db", i)) }
	for i := range v1alpha1.MaxHandOvers + 1 {
		op.Switchover = &v1alpha1.Switchover{Database: name(i)}
		op.finishSwitchover()
	}
	if list := op.HandOvers; len(list) != v1alpha1.MaxHandOvers || list[0].Database != name(1) || list[len(list)-1].Database != name(v1alpha1.MaxHandOvers) {
		t.Errorf("the hand-overs are %v", list)
	}
}
