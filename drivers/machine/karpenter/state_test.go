package karpenter

import (
	"testing"

	"github.com/nodeops-dev/nodeops/drivers/machine"
	"github.com/nodeops-dev/nodeops/drivers/machine/internal/memo"
)

// releasedMemo has every field that a release has stored. Operations in flight have such memos, so never edit it.
const releasedMemo = `{"old":{"name":"a","uid":"1","providerID":"aws:///z/i-1"},` +
	`"oldProfile":{"labels":{"zone":"z"},"selected":["zone"],"instanceTypes":["m5.large"],"requests":{"cpu":"1"},"size":{"cpu":"2"}},` +
	`"adoptAfter":"2026-01-01T00:00:00Z","new":{"name":"b","uid":"2","providerID":"aws:///z/i-2"},` +
	`"recordedAt":"2026-01-01T00:01:00Z","missedAt":"2026-01-01T00:02:00Z","failure":"no capacity"}`

func TestAReleasedMemoIsReadWhole(t *testing.T) {
	read, err := memo.Read[state](machine.Change{Memo: releasedMemo})
	if err != nil {
		t.Fatal(err)
	}
	if step, err := memo.Save(read); err != nil || step.Memo != releasedMemo {
		t.Errorf("it is saved again as %s (%v)", step.Memo, err)
	}
}
