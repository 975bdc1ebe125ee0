package master

func patchMethods() map[string]method { return nil }
