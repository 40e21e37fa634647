package llm

// embeddings is OpenAI's embeddings.
var embeddings = &API{
	request:   newShape(fields{"model": model, "input": text}),
	response:  newShape(fields{"usage": finalUsage}),
	newReport: func() report { return new(embeddingsReport) },
	errorOf:   openAIError,
	noOutput:  true,
}

type embeddingsReport struct {
	Input count `json:"prompt_tokens"`
	Total count `json:"total_tokens"`
}

func (r *embeddingsReport) usage() Usage { return newUsage(max(r.Input, r.Total), 0, 0, 0) }
