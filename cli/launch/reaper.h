/* Kills every descendant of this process, whatever process group or session it has moved to. */
#pragma once

/* From now on, a descendant that loses its parent becomes this process's child. */
void become_subreaper(void);

/* Kills and reaps children, then the children that it adopts from them, until none is left. */
void kill_descendants(void);
