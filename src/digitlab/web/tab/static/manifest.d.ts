/** The site's builder writes manifest.js. */
export const RUNTIME: Record<string, { path: string; size: number }>;
export const PLOTLY: string;
