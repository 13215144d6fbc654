// Package config reads and validates a cluster file, watches it for edits, and
// gathers the settings of the process.
//
// A file passes through four steps. The first stops at its first problem; the
// others report all of theirs.
//
//  1. The bytes become a YAML tree of bounded size (yaml.go, and the package yamldoc).
//  2. The tree is held against the Go types that give the file its shape, and
//     the place of every key is noted (shape.go). What belongs to upstream,
//     and so has no Go type here, becomes JSON (json.go).
//  3. koanf lays what passed over the defaults (file.go).
//  4. Each section is checked and given its one spelling (sections.go, which
//     leads to a file for each).
//
// So a new key is a struct field with a description in its doc tag, perhaps a
// default, and a check. The schema for editors follows from those (schema.go).
//
// Validation is offline: it reads no secret and resolves no name. Of the files
// that the cluster file names, it reads those whose content a revision stores.
// All such reading goes through inputs.go, which is what makes an edit to one
// of them count as an edit of the cluster file.
//
// Every function is safe for concurrent use. [Watch] sends its readings in the order in
// which it took them.
package config
