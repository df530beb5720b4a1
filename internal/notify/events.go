package notify

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/nodeops-dev/nodeops/api/v1alpha1"
)

// OnAdd implements ResourceEventHandler.
func (d *desk) OnAdd(object any, initial bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if is, subject := d.read(object); subject {
		// What had finished before we came is old news, unless the journal says that it is owed.
		d.follow(is, !initial || !is.status.Phase.Finished(), true)
	}
}

// OnUpdate implements ResourceEventHandler.
func (d *desk) OnUpdate(old, object any) {
	if old.(metav1.Object).GetUID() != object.(metav1.Object).GetUID() {
		// A watch that was cut shows a namesake as an update.
		d.OnDelete(old)
		d.OnAdd(object, false)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if is, subject := d.read(object); subject {
		was, _ := standingOfSubject(old)
		finished := is.status.Phase.Finished()
		justFinished := finished && !phaseOf(old).Finished()
		d.follow(is, !finished || justFinished, justFinished || was.started != is.started)
	}
}

// OnDelete implements ResourceEventHandler.
func (d *desk) OnDelete(object any) {
	if tombstone, missed := object.(toolscache.DeletedFinalStateUnknown); missed {
		object = tombstone.Obj
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if op, is := object.(*v1alpha1.NodeOperation); is {
		d.withdraw(subjectOf(op), op.UID)
	}
	uid := object.(metav1.Object).GetUID()
	delete(d.pleas, uid)
	if t := d.topics[uid]; t != nil {
		// A short time to live must not outrun the news of the finish.
		if t.deleted = true; !t.status.Phase.Finished() || t.concluded() {
			d.forget(uid)
			d.signal()
		}
	}
}

func phaseOf(object any) v1alpha1.Phase {
	if op, is := object.(*v1alpha1.NodeOperation); is {
		return op.Status.Phase
	}
	return object.(*v1alpha1.NodeOperationRequest).Status.Phase
}

// subjectOf returns who speaks for an operation.
func subjectOf(op *v1alpha1.NodeOperation) types.UID {
	if request := op.Request(); request != nil {
		return request.UID
	}
	return op.UID
}

func standingOfSubject(object any) (s standing, subject bool) {
	switch object := object.(type) {
	case *v1alpha1.NodeOperationRequest:
		return standingOfRequest(object), true
	case *v1alpha1.NodeOperation:
		if object.Request() == nil {
			return standingOfOperation(object), true
		}
	}
	return standing{}, false
}

// read notes an operation's plea, and returns the object's standing if it is a subject.
func (d *desk) read(object any) (s standing, subject bool) {
	if op, is := object.(*v1alpha1.NodeOperation); is {
		if p, pleads := pleaOf(op); pleads {
			d.hear(subjectOf(op), op.UID, p)
		} else {
			d.withdraw(subjectOf(op), op.UID)
		}
	}
	return standingOfSubject(object)
}
