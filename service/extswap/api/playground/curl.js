// Formats a request as an equivalent curl command.

import { getApiKey } from "./api.js";

function quoteForShell(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** curl's -F treats commas and semicolons as separators unless the name is double-quoted. */
function formatFileArgument({ name }) {
  return /[,;"\\]/.test(name) ? `@"${name.replace(/["\\]/g, "\\$&")}"` : `@${name}`;
}

export function buildCurlCommand({ route, fields, json }, outputName) {
  const args = ["curl", quoteForShell(new URL(route, location).href)];
  if (getApiKey()) args.push('-H "Authorization: Bearer $EXTSWAP_API_KEY"');
  // --json would also set the Accept header to JSON.
  if (json) args.push("-H 'Content-Type: application/json' -d", quoteForShell(JSON.stringify(json)));
  for (const [name, value] of Object.entries(fields ?? {})) {
    args.push("-F", quoteForShell(`${name}=${value instanceof File ? formatFileArgument(value) : value}`));
  }
  return [...args, "-o", outputName].join(" ");
}
