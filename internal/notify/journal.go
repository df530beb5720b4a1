package notify

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:namespace=nodeops-system,groups="",resources=configmaps,resourceNames=nodeops-notified-slack;nodeops-notified-webhook,verbs=get;update

// journal keeps what one receiver was told in a ConfigMap. On the subjects
// themselves, each entry would make a reconciler's next save conflict, and
// whoever may edit one could choose the thread.
type journal struct {
	live client.Client
	key  client.ObjectKey
}

func (j journal) load(ctx context.Context) (map[types.UID]told, error) {
	var stored corev1.ConfigMap
	if err := j.live.Get(ctx, j.key, &stored); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read ConfigMap %s: %w", j.key, err)
	}
	entries := map[types.UID]told{}
	for uid, encoded := range stored.Data {
		if entry, ok := parseTold(encoded); ok {
			entries[types.UID(uid)] = entry
		}
	}
	return entries, nil
}

// parseTold refuses an entry that someone has garbled. Its subject then gets a new thread.
func parseTold(encoded string) (entry told, ok bool) {
	if json.Unmarshal([]byte(encoded), &entry) != nil {
		return told{}, false
	}
	// An entry that could not be encoded again would stop every later save.
	_, err := json.Marshal(entry)
	return entry, err == nil
}

func (j journal) save(ctx context.Context, entries map[types.UID]told) error {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: j.key.Namespace, Name: j.key.Name}, Data: map[string]string{}}
	for uid, entry := range entries {
		encoded, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		stored.Data[string(uid)] = string(encoded)
	}
	err := j.live.Update(ctx, stored)
	if apierrors.IsNotFound(err) {
		err = j.live.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("save ConfigMap %s: %w", j.key, err)
	}
	return nil
}
