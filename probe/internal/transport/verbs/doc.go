// Package verbs runs tests over RC, UC and UD queue pairs. It needs cgo.
package verbs
