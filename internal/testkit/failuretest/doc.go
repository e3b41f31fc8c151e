// Package failuretest has only tests. They run aggregators against real Redis
// servers on loopback that are killed, cut off, filled up, failed over and
// resharded, and compare the answers with exact sets.
package failuretest
