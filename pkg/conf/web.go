package conf

// Web is the settings of lsf.conf whose names begin with BASALT_WEB.
type Web struct{}

func (w *Web) set(s *Settings, key, value string) error { return s.Policy.set(key, value) }
