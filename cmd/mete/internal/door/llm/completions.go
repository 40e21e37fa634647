package llm

// completions is OpenAI's older API, which continues a text.
var completions = &API{
	request: newShape(openAIStream, fields{
		"model":      model,
		"max_tokens": maxOutput,
		"n":          choices,
		"best_of":    choices,
		"prompt":     prompts,
		"suffix":     text,
	}),
	response: newShape(openAIChunk, fields{
		"choices.text": text,
		"content":      text, // llama.cpp's own form, which it serves at /completions
	}),
	newReport: newCompletionReport,
	errorOf:   openAIError,
}
