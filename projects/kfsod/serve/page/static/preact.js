// The vendored libraries, as a module. `html` never reads a value as markup, so text stays text.

export const { render } = window.preact;
export const { useEffect, useLayoutEffect, useMemo, useRef, useState } = window.preactHooks;
export const html = window.htm.bind(window.preact.h);
