// What stands in for your own documents.
import type { Document } from './stores.js';

/** 1,000 documents of five paragraphs. Ten bad ones have a paragraph too long for the index. */
export function sampleDocuments({ hasBad }: { hasBad: boolean }): Document[] {
  return Array.from({ length: 1_000 }, (_, number) => {
    const paragraphs = [0, 1, 2, 3, 4].map((place) => `Paragraph ${place} of document ${number}.`);
    if (hasBad && number % 100 === 50) paragraphs[2] = 'Too long. '.repeat(200);
    return { id: `document-${number}`, text: paragraphs.join('\n\n') };
  });
}
