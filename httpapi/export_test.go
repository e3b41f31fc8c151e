package httpapi

// PipeListener is for the tests outside the package.
type PipeListener = pipeListener
