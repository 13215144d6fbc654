// Package audit answers from a cluster's log who changed what, and why. It
// serves "reckon history", "diff" and "show", and the diff that a plan starts with.
//
// It folds nothing, and reads a revision as the JSON that was stored. So it
// needs no word about a new key of the file, and can read a log that the fold refuses.
package audit
