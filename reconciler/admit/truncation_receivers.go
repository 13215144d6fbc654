package admit

import "fmt"

// lostReceiver looks for a receiver of notifications that would be told less, or nothing.
func (e edit) lostReceiver() string {
	if e.tail.Section != "notifications" && !e.tail.MayHaveLost("notifications") {
		return ""
	}
	for _, was := range e.current.Notifications {
		is, stays := e.next.Receiver(was.Name)
		if !stays {
			return fmt.Sprintf("the receiver %s is gone from notifications", was.Name)
		}
		if key := e.lostPath(was, is); key != "" && e.tail.Receiver == was.Name {
			return fmt.Sprintf("the receiver %s has lost all or part of its %s", was.Name, key)
		}
	}
	return ""
}
