package notify

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeops-dev/nodeops/fsm"
)

// maxTopics bounds the queue, and keeps the journal within a ConfigMap's megabyte.
const maxTopics = 2000

// desk is one receiver's queue, and the informers' event handler. It holds
// subjects and not messages, so news that has gone stale in it is never sent.
// No method waits for anything.
type desk struct {
	// wake is signalled when there may be news.
	wake chan struct{}
	// turnedAway is called for news that there is no room for.
	turnedAway func()

	mu     sync.Mutex
	topics map[types.UID]*topic
	pleas  map[types.UID]pleas
	places int
	// unsaved is set while the journal is behind.
	unsaved bool
}

func newDesk(journal map[types.UID]told, turnedAway func()) *desk {
	d := &desk{wake: make(chan struct{}, 1), turnedAway: turnedAway, topics: map[types.UID]*topic{}, pleas: map[types.UID]pleas{}}
	for uid, t := range journal {
		d.topics[uid] = &topic{told: t}
	}
	return d
}

func (d *desk) hear(subject, operation types.UID, p plea) {
	if d.pleas[subject] == nil {
		d.pleas[subject] = pleas{}
	}
	h := d.pleas[subject][operation]
	if h.at.IsZero() || h.key != p.key {
		h.at = time.Now()
		d.signal()
	}
	h.plea = p
	d.pleas[subject][operation] = h
}

func (d *desk) withdraw(subject, operation types.UID) {
	if delete(d.pleas[subject], operation); len(d.pleas[subject]) == 0 {
		delete(d.pleas, subject)
	}
}

// follow updates a subject's topic. It opens one only if the subject is current.
// If there is no room, that counts as a loss only if the subject has just moved.
func (d *desk) follow(is standing, current, moved bool) {
	t := d.topics[is.subject.UID]
	if t == nil {
		if !current || !is.newsworthy() {
			return
		}
		if !d.makeRoom() {
			if moved {
				d.turnedAway()
			}
			return
		}
		d.places++
		t = &topic{place: d.places}
		d.topics[is.subject.UID], d.unsaved = t, true
	}
	t.standing = is
	d.signal()
}

// makeRoom gives up, if it must, the thread of a failed request that nobody has retried.
func (d *desk) makeRoom() bool {
	if len(d.topics) < maxTopics {
		return true
	}
	for uid, t := range d.topics {
		if t.concluded() {
			d.forget(uid)
			return true
		}
	}
	return false
}

func (d *desk) forget(uid types.UID) {
	delete(d.topics, uid)
	d.unsaved = true
}

func (d *desk) signal() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// synced drops the journal's entries for what the informers have not shown.
func (d *desk) synced() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for uid, t := range d.topics {
		if t.subject.UID == "" {
			d.forget(uid)
		}
	}
}

// next returns the letter to send now, or else when one falls due by itself.
// Subjects that need a person go first, and then the oldest.
func (d *desk) next(now time.Time) (_ *letter, later time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var first *topic
	var event Event
	firstUrgent := false
	for uid, t := range d.topics {
		events, due := t.owed(d.pleas[uid], now)
		later = fsm.Earliest(later, due)
		urgent := slices.ContainsFunc(events, func(e Event) bool { return e.needsPerson(t.status) })
		if len(events) > 0 && (first == nil || (urgent && !firstUrgent) || (urgent == firstUrgent && t.place < first.place)) {
			first, event, firstUrgent = t, events[0], urgent
		}
	}
	if first == nil {
		return nil, later
	}
	return new(first.compose(event, d.pleas[first.subject.UID], now)), time.Time{}
}

// settle records that a letter has been delivered, or given up.
func (d *desk) settle(l *letter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.topics[l.Subject.UID]; t != nil {
		t.told, t.attempts, d.unsaved = l.told, 0, true
		if t.concluded() && !t.mayReopen() {
			d.forget(l.Subject.UID)
		}
	}
}

// fail returns how often the letter has now failed. Its subject goes to the back
// of the queue, in case it is that letter which the receiver chokes on.
func (d *desk) fail(l *letter) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topics[l.Subject.UID]
	if t == nil {
		return 0
	}
	d.places++
	t.place = d.places
	t.attempts++
	return t.attempts
}

// flush calls save with the journal, if that has changed since it last succeeded.
func (d *desk) flush(save func(map[types.UID]told) error) error {
	d.mu.Lock()
	if !d.unsaved {
		d.mu.Unlock()
		return nil
	}
	journal := make(map[types.UID]told, len(d.topics))
	for uid, t := range d.topics {
		journal[uid] = t.told
	}
	d.unsaved = false
	d.mu.Unlock()

	err := save(journal)
	if err != nil {
		d.mu.Lock()
		d.unsaved = true
		d.mu.Unlock()
	}
	return err
}
