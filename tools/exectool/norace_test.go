//go:build !race

package exectool

const raceDetector = false
